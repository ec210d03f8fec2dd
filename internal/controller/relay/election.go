package relay

import (
	"context"
	"os"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

const (
	leaseName = "slurmgate-relay"
	// These are shorter than Kubernetes' defaults: Pods wait during a takeover, and losing the Lease costs nothing.
	leaseDuration, renewDeadline, retryPeriod = 6 * time.Second, 4 * time.Second, time.Second
)

// election chooses the replica that writes. The manager's own election is not
// used, because it stops the manager when the Lease is lost.
type election struct {
	// elector is nil without leader election.
	elector     *leaderelection.LeaderElector
	subscribers []chan event.GenericEvent
	log         logr.Logger
}

func newElection(mgr manager.Manager, o Options) (*election, error) {
	e := &election{log: mgr.GetLogger()}
	if o.LeaseNamespace == "" {
		return e, nil
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	holder := resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())}
	lease, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, o.LeaseNamespace, leaseName, holder, mgr.GetConfig(), renewDeadline)
	if err != nil {
		return nil, err
	}
	e.elector, err = leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Name: leaseName, Lock: lease, ReleaseOnCancel: true,
		LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) { e.notify() }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return nil, err
	}
	return e, mgr.Add(e)
}

// Start stands for election again whenever the Lease is lost, and releases it when ctx ends.
func (e *election) Start(ctx context.Context) error {
	for ctx.Err() == nil {
		e.elector.Run(logr.NewContext(ctx, e.log))
	}
	return nil
}

func (e *election) mayWrite() bool {
	return e.elector == nil || e.elector.IsLeader()
}

// subscribe returns a channel that gets an event when this replica starts to write. Call it before Start.
func (e *election) subscribe() <-chan event.GenericEvent {
	events := make(chan event.GenericEvent, 1)
	e.subscribers = append(e.subscribers, events)
	return events
}

func (e *election) notify() {
	for _, events := range e.subscribers {
		select {
		case events <- event.GenericEvent{}:
		default:
		}
	}
}
