package nodefeatures

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api/labels"
)

const (
	// StatusLease names the Lease whose annotations say which source owns which cluster
	// name, and which inputs are refused. Nobody holds it: a Lease is what the role may write.
	StatusLease = name + "-status"

	// The annotations' keys end in a source's ID.
	clusterAnnotation = "cluster." + labels.Prefix
	problemAnnotation = "problem." + labels.Prefix

	// headStart is how long a new cluster name waits for the clusters that are listed earlier to be read.
	headStart = 3 * time.Second
)

// Problem is why a source's input is not used. Reason is that of its Event.
type Problem struct{ Reason, Message string }

// Problems reads the StatusLease. The keys are the IDs of sources.
func Problems(lease *coordinationv1.Lease) map[string]Problem {
	problems := map[string]Problem{}
	for key, value := range lease.Annotations {
		if id, ok := strings.CutPrefix(key, problemAnnotation); ok {
			reason, message, _ := strings.Cut(value, ": ")
			problems[id] = Problem{reason, message}
		}
	}
	return problems
}

// status is the cluster source's referee.
type status struct {
	store
	settings settings
	sources  []*source
	events   events.EventRecorder

	// updating is held while the Lease is read and written.
	updating sync.Mutex
	// owners are those that were last written.
	owners atomic.Value
}

// ownerOf returns the source that owns a cluster's prefix; empty if none is known to.
func (t *status) ownerOf(cluster string) sourceID {
	known, _ := t.owners.Load().(owners)
	return known[cluster]
}

func (t *status) admit(ctx context.Context, s *source, r reading) error {
	nodes, err := t.nodes(ctx)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if err := s.quota.Check(r.describe(node)); err != nil {
			return refusal{reasonQuota, fmt.Errorf("too much for the Node %s: %w", node.Name, err)}
		}
	}
	if r.cluster == "" || t.ownerOf(r.cluster) == s.id {
		return nil
	}
	waiting, cancel := context.WithTimeout(ctx, headStart)
	defer cancel()
	for _, earlier := range t.sources[:slices.Index(t.sources, s)] {
		if earlier.id.kind() == partitionsKind {
			select {
			case <-earlier.tried:
			case <-waiting.Done():
			}
		}
	}
	_, err = t.update(ctx, func(o owners, _ map[string]Problem) error { return o.claim(s.id, r.cluster) })
	return err
}

func (t *status) report(ctx context.Context, s *source, configMap *corev1.ConfigMap, problem error) error {
	if problem == nil {
		_, err := t.update(ctx, func(_ owners, problems map[string]Problem) error {
			delete(problems, string(s.id))
			return nil
		})
		return err
	}
	reason, message, where := reasonOf(problem), fmt.Sprintf("%.240s", problem), ""
	// slurmrestd's errors are for the admin. Others go where the ConfigMap's editor will look.
	toEditor := configMap != nil && reason != reasonSlurmrestd
	if toEditor {
		where = fmt.Sprintf("the ConfigMap %s: ", client.ObjectKeyFromObject(configMap))
	}
	lease, err := t.update(ctx, func(_ owners, problems map[string]Problem) error {
		problems[string(s.id)] = Problem{reason, where + message}
		return nil
	})
	if err != nil {
		return err
	}
	var regarding runtime.Object = lease
	if toEditor {
		regarding = configMap
	}
	t.events.Eventf(regarding, nil, corev1.EventTypeWarning, reason, "Read", "%s; the nodes' labels stay as they are", message)
	return nil
}

// update changes the Lease, and drops from it the sources that are gone.
func (t *status) update(ctx context.Context, change func(o owners, problems map[string]Problem) error) (*coordinationv1.Lease, error) {
	t.updating.Lock()
	defer t.updating.Unlock()
	lease, err := readStatus(ctx, t.live, t.namespace)
	if err != nil {
		return nil, err
	}
	o, problems := t.settings.ownersIn(lease), Problems(lease)
	if err := change(o, problems); err != nil {
		return nil, err
	}
	annotations := maps.Clone(lease.Annotations)
	lease.Annotations = map[string]string{}
	for cluster, id := range o {
		lease.Annotations[clusterAnnotation+string(id)] = cluster
	}
	for _, s := range t.sources {
		if problem, ok := problems[string(s.id)]; ok {
			lease.Annotations[problemAnnotation+string(s.id)] = problem.Reason + ": " + problem.Message
		}
	}
	if lease.UID == "" {
		err = t.create(ctx, lease)
	} else if !maps.Equal(annotations, lease.Annotations) {
		err = t.client.Update(ctx, lease)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write the Lease %s: %w", StatusLease, err)
	}
	t.owners.Store(o)
	return lease, nil
}

// readStatus returns the Lease, which has no UID if it does not exist yet.
func readStatus(ctx context.Context, live client.Reader, namespace string) (*coordinationv1.Lease, error) {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: StatusLease}}
	return lease, client.IgnoreNotFound(live.Get(ctx, client.ObjectKeyFromObject(lease), lease))
}
