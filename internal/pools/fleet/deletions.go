package fleet

import (
	"context"
	"errors"
	"fmt"

	"github.com/slurmgate/slurmgate/internal/pools/cherry"
)

var errNotOurs = errors.New("it no longer has the pool's tags")

func (f *Fleet) deleteUnwanted(ctx context.Context) (err error) {
	var unwanted []*member
	f.locked(func() {
		for _, m := range f.members {
			if m.unwanted && !m.gone() {
				unwanted = append(unwanted, m)
			}
		}
	})
	for _, m := range unwanted {
		if deleteErr := f.delete(ctx, m); deleteErr != nil {
			err = errors.Join(err, fmt.Errorf("the server %d of the pool %s is not deleted: %w", m.ID, m.pool.Name, deleteErr))
		}
	}
	return err
}

// delete reads the server's tags once more, since those of the list may be old.
func (f *Fleet) delete(ctx context.Context, m *member) error {
	server, err := f.Client.Server(ctx, m.ID)
	switch {
	case err == nil && f.owner(server) == m.pool:
		err = f.Client.Delete(ctx, m.ID)
	case err == nil:
		err = errNotOurs
	case cherry.IsNotFound(err):
		err = nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil {
		// A server that stays counts again, and the autoscaler can ask anew. Other errors are tried again.
		m.unwanted = !cherry.IsRefusal(err) && !errors.Is(err, errNotOurs)
		f.metrics.deletions.WithLabelValues(m.pool.Name, string(Failed)).Inc()
		return err
	}
	m.deleted = true
	f.metrics.deletions.WithLabelValues(m.pool.Name, accepted).Inc()
	f.Log.Info("deleted a server", "pool", m.pool.Name, "server", m.ID)
	return nil
}
