package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slurmgate/slurmgate/internal/pools/cherry"
)

// Open reads the stored orders and the servers. Until it has, the Fleet's answers are wrong.
func (f *Fleet) Open(ctx context.Context) error {
	if err := f.restore(ctx); err != nil {
		return err
	}
	return f.list(ctx)
}

// Run keeps the list fresh and carries out the changes, until ctx ends.
func (f *Fleet) Run(ctx context.Context) {
	for pause := f.Timing.Busy; ; {
		select {
		case <-ctx.Done():
			return
		case <-f.wake:
		case <-time.After(pause):
		}
		err := f.round(ctx)
		f.locked(func() { f.roundErr = err })
		if err != nil && ctx.Err() == nil {
			f.Log.Error(err, "will try again")
		}
		pause = f.Timing.Idle
		if err != nil || f.busy() {
			pause = f.Timing.Busy
		}
	}
}

func (f *Fleet) busy() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.orders) > 0 || slices.ContainsFunc(slices.Collect(maps.Values(f.members)), func(m *member) bool { return !m.gone() && (m.unwanted || m.Deploying()) })
}

// round deletes before it orders, to make room.
func (f *Fleet) round(ctx context.Context) error {
	// In this order: an order leaves the journal only once its server is in the list.
	restoreErr, listErr := f.restore(ctx), f.list(ctx)
	deleteErr := f.deleteUnwanted(ctx)
	if err := errors.Join(restoreErr, listErr); err != nil {
		f.failQueued(err)
		return errors.Join(err, deleteErr)
	}
	return errors.Join(deleteErr, f.placeQueued(ctx), f.store(ctx))
}

// restore adopts the stored orders and deletions of another process.
func (f *Fleet) restore(ctx context.Context) error {
	f.journalMu.Lock()
	defer f.journalMu.Unlock()
	stored, err := f.Journal.load(ctx)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, entry := range stored.Orders {
		if f.Pool(entry.Pool) != nil && !slices.ContainsFunc(f.orders, func(o *order) bool { return o.ID == entry.ID }) {
			f.orders = append(f.orders, &order{Entry: entry})
		}
	}
	for _, d := range stored.Deletions {
		if pool := f.Pool(d.Pool); pool != nil {
			// The next list fills the server in, or drops the deletion if the server is gone or in another pool.
			f.members[d.Server] = &member{Server: cherry.Server{ID: d.Server}, pool: pool, unwanted: true, deleted: d.Deleted}
		}
	}
	return err
}

// store saves the orders and deletions that are pending.
func (f *Fleet) store(ctx context.Context) error {
	f.journalMu.Lock()
	defer f.journalMu.Unlock()
	var (
		orders    []Entry
		deletions []deletion
	)
	f.locked(func() {
		for _, o := range f.orders {
			if o.inFlight() {
				orders = append(orders, o.Entry)
			}
		}
		for _, id := range slices.Sorted(maps.Keys(f.members)) {
			if m := f.members[id]; m.unwanted && !m.Terminating() {
				deletions = append(deletions, deletion{id, m.pool.Name, m.deleted})
			}
		}
	})
	return f.Journal.save(ctx, orders, deletions)
}

func (f *Fleet) list(ctx context.Context) error {
	asked := time.Now()
	servers, err := f.Client.Servers(ctx, f.Config.Project)
	if err != nil {
		return err
	}
	// Paging can skip a server, and one that is not counted would be replaced.
	for _, id := range f.expected() {
		if _, listed := servers[id]; listed {
			continue
		}
		if server, err := f.Client.Server(ctx, id); err == nil {
			servers[id] = server
		} else if !cherry.IsNotFound(err) {
			return err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.members
	f.members = map[cherry.ID]*member{}
	for id, server := range servers {
		if pool := f.owner(server); pool != nil {
			m := &member{Server: server, pool: pool}
			// A server that has changed pools is no longer the one that was removed.
			if known := before[id]; known != nil && known.pool == pool {
				m.unwanted, m.deleted = known.unwanted, known.deleted
			}
			if i := m.instance(); i.State == Failed && (before[id] == nil || !before[id].Failed()) {
				f.recordFailure(pool.Name, Failed, i.Reason)
			}
			f.members[id] = m
		}
	}
	f.orders = slices.DeleteFunc(f.orders, func(o *order) bool { return f.settle(o, servers, asked) })
	f.listed = time.Now()
	f.metrics.listed.SetToCurrentTime()
	return nil
}

// expected returns the servers that are known to exist.
func (f *Fleet) expected() (ids []cherry.ID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for id, m := range f.members {
		if !m.gone() {
			ids = append(ids, id)
		}
	}
	for _, o := range f.orders {
		if o.Server != 0 && o.inFlight() {
			ids = append(ids, o.Server)
		}
	}
	return ids
}

// settle reports whether an order is done with, by a list that was asked for at some time.
func (f *Fleet) settle(o *order, servers map[cherry.ID]cherry.Server, asked time.Time) bool {
	for _, m := range f.members {
		if m.ID == o.Server || m.Tags[orderTag] == o.ID {
			m.unwanted = m.unwanted || o.Unwanted
			return true
		}
	}
	// Without its tags it may not be deleted, so it keeps its place under the maximum.
	if server, exists := servers[o.Server]; exists && !server.Terminating() {
		f.Log.Error(nil, "a server has lost the tags that it was ordered with; put them back, or delete it", "pool", o.Pool, "server", o.Server)
		return false
	}
	if o.inFlight() && asked.Sub(o.Sent) > f.Timing.Settle {
		f.fail(o, Failed, fmt.Errorf("no server has come of the order in %v", f.Timing.Settle))
	}
	return o.Unwanted && !o.inFlight()
}
