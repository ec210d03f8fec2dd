package reconfigure

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube/refresh"
	"github.com/slurmgate/slurmgate/internal/text"
)

const (
	// roundGap is the time between two rounds of annotations. It is shorter than refresh.RepeatAfter,
	// because the last round also waits until the controller's own Pod has the files.
	roundGap = time.Second
	// settleTime is what the kubelets get after the last round. One that is not overloaded takes a tenth of it.
	settleTime = 2 * time.Second
	// quickRounds is how many rounds the controller's own Pod gets before its delay is worth an Event.
	quickRounds = 10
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
	if p.delivery == nil {
		p.delivery = &delivery{version: p.accepted.version}
	}
	d := p.delivery
	if wait := d.due.Sub(p.Clock.Now()); wait > 0 || d.last {
		return max(wait, 0)
	}
	arrived := p.hasArrived()
	if arrived && p.rec.Trial.Arrived.IsZero() {
		p.rec.Trial.Arrived = p.Clock.Now().UTC()
	}
	d.last = d.rounds > 0 && arrived
	failed := p.refreshVolumes(ctx, slices.DeleteFunc(slices.Clone(p.pods), func(m member) bool {
		return !m.isRefreshed() || d.rounds > 0 && !arrived && m.Name != p.Pod
	}))
	d.rounds++
	wait := roundGap
	switch {
	case d.last && len(failed) > 0:
		wait = refresh.KubeletPeriod
		p.wait(notice{api.ReconfigureWaiting, fmt.Sprintf("The change waits %v for the kubelets, because %s could not be annotated. The log of %s says why", wait, text.Some(failed), api.WorkersName)})
	case d.last:
		wait = settleTime
	case d.rounds > quickRounds:
		wait = quickRounds * roundGap
		p.wait(notice{api.ReconfigureWaiting, fmt.Sprintf("The change waits for the kubelet to give %s the new files", p.Pod)})
	}
	d.due = p.Clock.Now().Add(wait)
	return wait
}

// hasArrived reports whether the controller's own Pod has the accepted files, and none that they drop.
func (p *pass) hasArrived() bool {
	return maps.Equal(readLocal(p.paths(p.rec.Files)), p.accepted.files)
}

// refreshVolumes returns the names of the Pods that could not be annotated.
func (p *pass) refreshVolumes(ctx context.Context, pods fleet) []string {
	var targets []refresh.Target
	for _, m := range pods {
		targets = append(targets, refresh.Target{Namespace: m.Namespace, Name: m.Name})
	}
	failed, err := refresh.Pods(ctx, p.writer, targets, api.RefreshAnnotation, p.Clock.Now())
	if err != nil && ctx.Err() == nil {
		p.Log.Error(err, "cannot have a Pod's volumes refreshed")
	}
	return failed
}
