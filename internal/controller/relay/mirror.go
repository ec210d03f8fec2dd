package relay

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
)

// mirror makes, updates and deletes the accepted copies of one namespace, or of all. A request names a copy.
type mirror struct {
	caches
	writer   client.Writer
	live     client.Reader
	events   events.EventRecorder
	clock    clock.PassiveClock
	election *election
	// limiter has a bucket for each namespace.
	limiter writeLimiter
	// memos has a memo for each request whose copy exists.
	memos sync.Map
}

// memo is what this replica remembers of a copy. Losing it only costs two reads, and starts a wait again.
type memo struct {
	// fate has held since then.
	fate  fate
	since time.Time
	// equal are the versions at which the copy last had its source's files.
	equal versions
}

// Reconcile calls the API server only if the source or the copy has changed, or the copy's fate has.
func (m *mirror) Reconcile(ctx context.Context, request reconcile.Request) (result reconcile.Result, err error) {
	if !m.election.mayWrite() {
		return result, nil
	}
	name, _ := api.SourceName(request.Name)
	state := copyState{pods: m.pods.by(byConfig, request.Namespace, request.Name)}
	state.source, _ = m.configMaps.get(request.Namespace, name)
	state.accepted, _ = m.configMaps.get(request.Namespace, request.Name)
	known, kept := m.memoOf(request, state), state.accepted != nil && state.accepted.kept
	previous, hasPrevious := m.configMaps.get(request.Namespace, api.PreviousPrefix+name)
	wait := map[fate]time.Duration{takeBack: keeperAwayFor, remove: unusedFor}[known.fate] - m.clock.Since(known.since)
	result.RequeueAfter = max(wait, 0)

	var write func() error
	switch {
	// The deletion comes back as an event, which continues the work.
	case hasPrevious && !kept && previous.DeletionTimestamp == nil:
		write = func() error { return m.delete(ctx, previous) }
	case known.fate == remove && wait <= 0:
		write = func() error { return m.delete(ctx, state.accepted) }
	case known.fate == leave, kept && wait > 0, !kept && (state.source == nil || known.equal == state.versions()):
		return result, nil
	default:
		write = func() error { return m.follow(ctx, request, state, known) }
	}
	if !m.limiter.allow(request.Namespace) {
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	switch err = write(); {
	// The cache is behind, and its next event brings the request back.
	case err == nil, apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return result, nil
	case state.source != nil:
		kube.RecordEvent(m.events, &corev1.ConfigMap{ObjectMeta: kube.Identity(state.source)}, corev1.EventTypeWarning, string(api.CopyFailed), "Copy",
			fmt.Sprintf("The relay cannot write %s, the copy of this ConfigMap that Slurm Pods mount: %v", request.Name, err))
	}
	return reconcile.Result{}, err
}

func (m *mirror) memoOf(request reconcile.Request, state copyState) *memo {
	stored, _ := m.memos.LoadOrStore(request, &memo{})
	known := stored.(*memo)
	if fate := state.fate(); fate != known.fate {
		known.fate, known.since = fate, m.clock.Now()
	}
	if state.accepted == nil {
		m.memos.Delete(request)
	}
	return known
}

// follow gives the copy its source's files. Without a source, the copy keeps those that it has.
// The copy has none of the source's metadata, so that a GitOps tool neither adopts nor prunes it.
func (m *mirror) follow(ctx context.Context, request reconcile.Request, state copyState, known *memo) error {
	accepted := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: request.Namespace, Name: request.Name}}
	if state.accepted != nil {
		// A worker controller may have begun to keep it since the decision was made.
		if err := m.live.Get(ctx, request.NamespacedName, accepted); err != nil || accepted.ResourceVersion != state.accepted.ResourceVersion {
			return err
		}
	}
	before, source := accepted.DeepCopy(), &corev1.ConfigMap{}
	if state.source != nil {
		if err := m.live.Get(ctx, client.ObjectKeyFromObject(state.source), source); err != nil {
			return err
		}
		accepted.Data, accepted.BinaryData = source.Data, source.BinaryData
	}
	delete(accepted.Data, api.VersionFile)
	for _, annotation := range []string{api.KeptAnnotation, api.ReleaseAnnotation, api.ConfigStatusAnnotation, api.PoolsAnnotation} {
		delete(accepted.Annotations, annotation)
	}
	metav1.SetMetaDataLabel(&accepted.ObjectMeta, api.CopyLabel, "true")

	var err error
	switch {
	case state.accepted == nil:
		return m.writer.Create(ctx, accepted)
	case state.accepted.kept:
		log.FromContext(ctx).Info("taking the copy back, because no worker controller keeps it any more")
		fallthrough
	case !equality.Semantic.DeepEqual(before, accepted):
		err = m.writer.Update(ctx, accepted)
	}
	if err == nil {
		known.equal = versions{source.ResourceVersion, accepted.ResourceVersion}
	}
	return err
}

// delete fails with a conflict if the ConfigMap is no longer as the cache has it.
func (m *mirror) delete(ctx context.Context, c *configMap) error {
	return m.writer.Delete(ctx, &corev1.ConfigMap{ObjectMeta: kube.Identity(c)}, client.Preconditions{UID: &c.UID, ResourceVersion: &c.ResourceVersion})
}
