package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slurmgate/slurmgate/internal/pools/cherry"
	"github.com/slurmgate/slurmgate/internal/pools/config"
)

// placeQueued sends the queued orders, one by one. It stops at an error after which the list may be wrong.
func (f *Fleet) placeQueued(ctx context.Context) error {
	for _, o := range f.queue() {
		if err := f.place(ctx, o); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fleet) queue() []*order {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.orders), func(o *order) bool { return !o.queued() })
}

func (f *Fleet) failQueued(err error) {
	for _, o := range f.queue() {
		f.locked(func() { f.fail(o, Failed, err) })
	}
}

// fail is for an order of which no server will come. The caller holds the lock.
func (f *Fleet) fail(o *order, how State, why error) {
	o.failure, o.reason = how, why.Error()
	f.recordFailure(o.Pool, how, o.reason)
	f.Log.Error(why, "an order has failed", "pool", o.Pool, "order", o.ID)
}

func (f *Fleet) place(ctx context.Context, o *order) error {
	pool := f.Pool(o.Pool)
	plan, err := f.Client.Plan(ctx, pool.Plan)
	if !f.commit(o, pool, plan, err) {
		return nil
	}
	if err := f.store(ctx); err != nil {
		f.locked(func() {
			// After another process's write the order waits for a round that has seen what that one did.
			o.Sent = time.Time{}
			if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
				f.fail(o, Failed, err)
			}
		})
		return err
	}

	server, err := f.Client.Create(ctx, cherry.Order{
		Project: f.Config.Project, Plan: plan.Slug, Region: pool.Region, Image: pool.Image, Hostname: pool.Hostname(o.ID[:8]),
		SSHKeys: pool.SSHKeys, UserData: []byte(pool.UserData), Spot: pool.Spot, PartitionGB: pool.PartitionGB,
		Tags: cherry.Tags{clusterTag: pool.Cluster, poolTag: pool.Name, orderTag: o.ID},
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	o.Sent = time.Now()
	switch {
	case err == nil:
		o.Server = server.ID
		f.metrics.orders.WithLabelValues(pool.Name, accepted).Inc()
		f.Log.Info("ordered a server", "pool", pool.Name, "order", o.ID, "server", server.ID)
	case errors.Is(err, cherry.ErrUnsure):
		f.metrics.orders.WithLabelValues(pool.Name, unsure).Inc()
		return fmt.Errorf("the order %s of the pool %s is not sent again, and its server is looked for: %w", o.ID, pool.Name, err)
	case cherry.IsOutOfStock(err):
		f.fail(o, OutOfStock, err)
	default:
		f.fail(o, Failed, err)
	}
	return nil
}

// commit marks an order as sent, unless it has been taken back or must not be.
func (f *Fleet) commit(o *order, pool *config.Pool, plan cherry.Plan, planErr error) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case o.Unwanted:
	case planErr != nil:
		f.fail(o, Failed, planErr)
	case soldOut(plan, pool):
		f.fail(o, OutOfStock, fmt.Errorf("the region %s has no server of the plan %s", pool.Region, pool.Plan))
	case f.paidFor(pool) >= pool.Max:
		f.fail(o, Failed, fmt.Errorf("the pool has its %d servers, with those that are on their way in or out", pool.Max))
	default:
		o.Sent = time.Now()
		return true
	}
	return false
}

// paidFor counts the servers that a pool has or may get. Unlike the target, it has those that are no longer wanted.
func (f *Fleet) paidFor(pool *config.Pool) (n int) {
	for _, m := range f.members {
		if m.pool == pool && !m.gone() {
			n++
		}
	}
	for _, o := range f.orders {
		if o.Pool == pool.Name && o.inFlight() {
			n++
		}
	}
	return n
}

func soldOut(plan cherry.Plan, pool *config.Pool) bool {
	return slices.ContainsFunc(plan.Regions, func(stock cherry.Stock) bool {
		left := stock.OnDemand
		if pool.Spot {
			left = stock.Spot
		}
		return strings.EqualFold(stock.Region, pool.Region) && left != nil && *left <= 0
	})
}
