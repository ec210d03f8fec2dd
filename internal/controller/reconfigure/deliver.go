package reconfigure

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
)

const (
	// roundGap is the time between two rounds of annotations. The kubelet watches the Pod
	// and the ConfigMap apart, so it may act on the first before it has heard of the change.
	roundGap = time.Second
	// settleTime is what the kubelets get after the last round. One that is not overloaded takes a tenth of it.
	settleTime = 2 * time.Second
	// kubeletPeriod is above the 90 s within which a kubelet refreshes volumes by itself.
	kubeletPeriod = 2 * time.Minute
	// quickRounds is how many rounds the controller's own Pod gets before its delay is worth an Event.
	quickRounds = 10
	writers     = 16
)

// delivery is the bringing of one edition to the Pods. No kubelet reports that it has refreshed a volume,
// so the controller goes by its own Pod: when that has the files, all Pods are annotated once more.
type delivery struct {
	version string
	rounds  int
	// last is set once the last round is made, and due is when the next step is.
	last bool
	due  time.Time
}

// deliver makes the next round if that is due, and returns how long to wait; zero once the Pods should have the files.
func (p *pass) deliver(ctx context.Context) time.Duration {
	d := p.delivery
	if wait := d.due.Sub(p.Clock.Now()); wait > 0 || d.last {
		return max(wait, 0)
	}
	arrived := p.hasArrived()
	d.last = d.rounds > 0 && arrived
	failed := p.annotate(ctx, slices.DeleteFunc(slices.Clone(p.pods), func(m member) bool {
		return !m.isRefreshed() || d.rounds > 0 && !arrived && m.Name != p.Pod
	}))
	d.rounds++
	wait := roundGap
	switch {
	case d.last && len(failed) > 0:
		wait = kubeletPeriod
		p.hold(notice{api.ReconfigureWaiting, fmt.Sprintf("The change waits %v for the kubelets, because %s could not be annotated. The log of %s says why", wait, some(failed), api.WorkersName)})
	case d.last:
		wait = settleTime
	case d.rounds > quickRounds:
		wait = quickRounds * roundGap
		p.hold(notice{api.ReconfigureWaiting, fmt.Sprintf("The change waits for the kubelet to give %s the new files. A ConfigMap that was immutable reaches only new Pods", p.Pod)})
	}
	d.due = p.Clock.Now().Add(wait)
	return wait
}

// hasArrived reports whether the controller's own Pod has the edition, and none of the files that it drops.
func (p *pass) hasArrived() bool {
	return maps.Equal(readLocal(p.want.digests, p.rec.Files), p.want.files)
}

// annotate makes the kubelets refresh the Pods' volumes, and returns the Pods for which that failed.
func (p *pass) annotate(ctx context.Context, pods fleet) []string {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, api.RefreshAnnotation, p.Clock.Now().UTC().Format(time.RFC3339Nano))
	var group errgroup.Group
	group.SetLimit(writers)
	failed := make([]string, len(pods))
	for i, m := range pods {
		group.Go(func() error {
			target := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name}}
			err := client.IgnoreNotFound(p.client.Status().Patch(ctx, target, client.RawPatch(types.MergePatchType, patch)))
			if err != nil {
				failed[i] = m.Name
			}
			return err
		})
	}
	if err := group.Wait(); err != nil && ctx.Err() == nil {
		p.Log.Error(err, "cannot have a Pod's volumes refreshed")
	}
	return slices.DeleteFunc(slices.Sorted(slices.Values(failed)), func(name string) bool { return name == "" })
}
