// Package fleet keeps track of the pools' servers, and orders and deletes them.
//
// The autoscaler waits five seconds for an answer, so its calls never wait for
// Cherry. One goroutine, Run, makes all requests to Cherry's API.
package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/slurmgate/slurmgate/internal/pools/cherry"
	"github.com/slurmgate/slurmgate/internal/pools/config"
	"github.com/slurmgate/slurmgate/internal/pools/report"
)

// The first two tags make a server a pool's, as they do for the autoscaler's own provider.
const (
	clusterTag = "k8s-cluster"
	poolTag    = "k8s-nodepool"
	// orderTag tells which order a server came of, when the reply to that was lost.
	orderTag = "slurmgate-order"
)

// Timing is how long things may take.
type Timing struct {
	// Idle and Busy are how old the list of servers gets: the second while something is under way.
	Idle, Busy time.Duration
	// Settle is how long the server of an order is looked for, before the order counts as failed.
	Settle time.Duration
}

// Options are a Fleet's.
type Options struct {
	Config  *config.Config
	Client  *cherry.Client
	Journal Journal
	Timing  Timing
	Log     logr.Logger
}

// Fleet is the servers of all pools.
type Fleet struct {
	Options
	metrics metrics
	wake    chan struct{}

	// journalMu guards the Journal, and is locked before mu.
	journalMu sync.Mutex

	mu      sync.Mutex
	members map[cherry.ID]*member
	orders  []*order
	// These are only for the report. The failures are by pool.
	listed   time.Time
	roundErr error
	failures map[string]report.Failure
}

// member is a server with a pool's two tags.
type member struct {
	cherry.Server
	pool *config.Pool
	// unwanted is set from the autoscaler's request on, and deleted once Cherry has accepted that.
	unwanted, deleted bool
}

func (m *member) gone() bool { return m.deleted || m.Terminating() }

// New returns a Fleet that knows no server until it has been opened.
func New(options Options) *Fleet {
	return &Fleet{
		Options: options, metrics: newMetrics(options.Config.Pools), wake: make(chan struct{}, 1),
		members: map[cherry.ID]*member{}, failures: map[string]report.Failure{},
	}
}

func (f *Fleet) locked(work func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	work()
}

// Pool returns the pool of a name, or nil.
func (f *Fleet) Pool(name string) *config.Pool {
	if i := slices.IndexFunc(f.Config.Pools, func(p *config.Pool) bool { return p.Name == name }); i >= 0 {
		return f.Config.Pools[i]
	}
	return nil
}

// owner returns the pool whose two tags a server has, or nil.
func (f *Fleet) owner(server cherry.Server) *config.Pool {
	if pool := f.Pool(server.Tags[poolTag]); pool != nil && server.Tags[clusterTag] == pool.Cluster {
		return pool
	}
	return nil
}

// Instances returns a pool's servers and its orders.
func (f *Fleet) Instances(pool *config.Pool) []Instance {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.instances(pool)
}

func (f *Fleet) instances(pool *config.Pool) (all []Instance) {
	for _, id := range slices.Sorted(maps.Keys(f.members)) {
		if m := f.members[id]; m.pool == pool {
			all = append(all, m.instance())
		}
	}
	for _, o := range f.orders {
		if o.Pool == pool.Name && !o.Unwanted {
			all = append(all, o.instance())
		}
	}
	return all
}

// Target returns how many nodes a pool is meant to have.
func (f *Fleet) Target(pool *config.Pool) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.target(pool)
}

func (f *Fleet) target(pool *config.Pool) int {
	return len(slices.DeleteFunc(f.instances(pool), func(i Instance) bool { return i.State == Deleting }))
}

// PoolOf returns the pool of a provider ID, or nil.
func (f *Fleet) PoolOf(providerID string) *config.Pool {
	f.mu.Lock()
	defer f.mu.Unlock()
	pool, _ := f.find(providerID)
	return pool
}

// find also returns a function that removes the instance. A placeholder goes on standing for the server that came of its order.
func (f *Fleet) find(providerID string) (pool *config.Pool, remove func()) {
	for _, m := range f.members {
		if providerID == serverID(m.ID) || m.Tags[orderTag] != "" && providerID == placeholder(m.Tags[orderTag]) {
			return m.pool, func() { m.unwanted = true }
		}
	}
	for _, o := range f.orders {
		if providerID == placeholder(o.ID) || providerID == o.instance().ID {
			return f.Pool(o.Pool), func() { f.withdraw(o) }
		}
	}
	return nil, nil
}

// withdraw keeps an order of which a server may yet come, so that the server is deleted when it does.
func (f *Fleet) withdraw(o *order) {
	o.Unwanted = true
	if !o.inFlight() {
		f.orders = slices.DeleteFunc(f.orders, func(other *order) bool { return other == o })
	}
}

// change applies a change under the lock, and wakes Run.
func (f *Fleet) change(change func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := change(); err != nil {
		return err
	}
	select {
	case f.wake <- struct{}{}:
	default:
	}
	return nil
}

// Grow queues orders for so many servers.
func (f *Fleet) Grow(pool *config.Pool, more int) error {
	return f.change(func() error {
		if target := f.target(pool); more <= 0 || target+more > pool.Max {
			return fmt.Errorf("the pool %s is at %d of at most %d, so it cannot grow by %d", pool.Name, target, pool.Max, more)
		}
		for range more {
			f.orders = append(f.orders, &order{Entry: Entry{ID: rand.String(16), Pool: pool.Name}})
		}
		return nil
	})
}

// Shrink takes back so many orders of which no server can come.
func (f *Fleet) Shrink(pool *config.Pool, fewer int) error {
	return f.change(func() error {
		idle := slices.DeleteFunc(slices.Clone(f.orders), func(o *order) bool { return o.Pool != pool.Name || o.inFlight() })
		if fewer <= 0 || fewer > len(idle) {
			return fmt.Errorf("the pool %s has %d orders that can be taken back, not %d", pool.Name, len(idle), fewer)
		}
		for _, o := range idle[:fewer] {
			f.withdraw(o)
		}
		return nil
	})
}

// storeWait leaves time to answer the autoscaler when the API server is slow.
const storeWait = 3 * time.Second

// Remove has instances deleted: all of them, or none if one is not the pool's. It stores
// the deletions before it returns. If that fails, they go ahead and Run stores them later.
func (f *Fleet) Remove(ctx context.Context, pool *config.Pool, providerIDs []string) error {
	if err := f.change(func() error { return f.markUnwanted(pool, providerIDs) }); err != nil {
		return err
	}
	ctx, stored := context.WithTimeout(ctx, storeWait)
	go func() {
		defer stored()
		if err := f.store(ctx); err != nil {
			f.Log.Error(err, "a deletion is not stored yet", "pool", pool.Name)
		}
	}()
	<-ctx.Done()
	return nil
}

func (f *Fleet) markUnwanted(pool *config.Pool, providerIDs []string) error {
	var removals []func()
	for _, id := range providerIDs {
		owner, remove := f.find(id)
		if owner != pool {
			return fmt.Errorf("%.80q is no server with the tags %s=%s and %s=%s", id, clusterTag, pool.Cluster, poolTag, pool.Name)
		}
		removals = append(removals, remove)
	}
	for _, remove := range removals {
		remove()
	}
	return nil
}
