package workers

import (
	"context"
	"net"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// answerCalls is the source of a pass for each datagram on the socket. With it, a power-up is seen at once, and Slurm can be asked seldom.
func (r *reconciler) answerCalls(ctx context.Context, queue workQueue) error {
	if r.Socket == "" {
		return nil
	}
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: r.Socket})
	if err != nil {
		// Another Pod on the host's network may have it.
		r.Log.Error(err, "workers wake only as often as Slurm is asked", "interval", r.Interval)
		return nil
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	go func() {
		for {
			if _, err := conn.Read(make([]byte, 1)); err != nil {
				return
			}
			r.called.Store(true)
			queue.Add(reconcile.Request{})
		}
	}()
	return nil
}
