package workers

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/agent/launch"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/heartbeat"
)

// errStandby is why a replica beside a standby slurmctld does not lead.
//
// Its commands are signed by the standby, which may hang unnoticed. And only the active controller's Pod knows when an edit has reached it.
var errStandby = errors.New("the controller in another Pod is active, so the worker controller there leads")

// follower has the Lease go with the active controller. The zero follower is for a Pod without a backup, and always leads.
type follower struct {
	config *conf.Config
	own    int
	// hasReplica reports whether the controller of a name runs beside a worker controller.
	hasReplica func(ctx context.Context, host string) bool
	// last is the last heartbeat. The file is missing for a moment whenever it is written.
	last heartbeat.Beat
}

func newFollower(pods client.Reader, o Options) *follower {
	path := o.Reconfigure
	if path == "" {
		path = launch.FindConfig(nil, os.Getenv("SLURM_CONF"), ".")
	}
	hostname, err := os.Hostname()
	if path == "" || err != nil {
		return &follower{}
	}
	config := conf.Parse(path, conf.OpenFile)
	own := slices.Index(config.Hosts, slurm.ShortName(hostname))
	if own < 0 || len(config.Hosts) < 2 {
		return &follower{}
	}
	return &follower{config: config, own: own, hasReplica: func(ctx context.Context, host string) bool {
		var pod corev1.Pod
		err := pods.Get(ctx, client.ObjectKey{Namespace: o.Namespace, Name: host}, &pod)
		return err == nil && slices.ContainsFunc(pod.Status.InitContainerStatuses, func(c corev1.ContainerStatus) bool {
			return c.Name == api.WorkersName && c.State.Running != nil
		})
	}}
}

// mayLead returns nil also while no controller is active, because only a leader can undo an edit that they have died of.
func (f *follower) mayLead(ctx context.Context) error {
	if f.config == nil {
		return nil
	}
	if beat := heartbeat.Read(f.config.StateDir); !beat.At.IsZero() {
		f.last = beat
	}
	active, found := f.last.Active(f.config.ControllerTimeout)
	if found && active != f.own && active < len(f.config.Hosts) && f.hasReplica(ctx, f.config.Hosts[active]) {
		return errStandby
	}
	return nil
}

// whileLeading returns a context that ends once this replica must not lead.
func (f *follower) whileLeading(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for ticks := time.Tick(time.Second); f.mayLead(ctx) == nil; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
		}
	}()
	return ctx, cancel
}
