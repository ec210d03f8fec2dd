package relay

import (
	"context"
	"os"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

const (
	leaseName = "slurmgate-relay"
	// These are shorter than Kubernetes' defaults: Pods wait during a takeover, and losing the Lease costs nothing.
	leaseDuration, renewDeadline, retryPeriod = 6 * time.Second, 4 * time.Second, time.Second
	// forbiddenRetry is how often a replica that may not read the Lease asks again.
	forbiddenRetry = 30 * time.Second
)

// election chooses the replica that writes. The manager's own election is not
// used, because it stops the manager when the Lease is lost.
type election struct {
	// Interface is the Lease. It and the elector are nil without leader election.
	resourcelock.Interface
	elector     *leaderelection.LeaderElector
	forbidden   atomic.Bool
	subscribers []chan event.GenericEvent
	clock       clock.Clock
	log         logr.Logger
}

func newElection(mgr manager.Manager, o Options) (*election, error) {
	e := &election{clock: o.Clock, log: mgr.GetLogger()}
	if o.LeaseNamespace == "" {
		return e, nil
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	holder := resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())}
	if e.Interface, err = resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, o.LeaseNamespace, leaseName, holder, mgr.GetConfig(), renewDeadline); err != nil {
		return nil, err
	}
	e.elector, err = leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Name: leaseName, Lock: e, ReleaseOnCancel: true,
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

// Get reads the Lease for the elector. The roles of earlier releases forbid that, and their Pods must still start.
func (e *election) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := e.Interface.Get(ctx)
	if !apierrors.IsForbidden(err) {
		e.forbidden.Store(false)
		return record, raw, err
	}
	if !e.forbidden.Swap(true) {
		e.log.Error(err, "the relay may not read its Lease, so every replica writes; apply this release's Role and RoleBinding slurmgate-relay-lease", "lease", e.Describe())
		e.notify()
	}
	select {
	case <-ctx.Done():
	case <-e.clock.After(forbiddenRetry):
	}
	return nil, nil, err
}

func (e *election) mayWrite() bool {
	return e.elector == nil || e.forbidden.Load() || e.elector.IsLeader()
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
