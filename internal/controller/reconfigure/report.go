package reconfigure

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
)

// underWay is the status of an edit that nothing holds up. It is worth no Event.
var underWay = notice{api.ReconfigureWaiting, "The change is being applied"}

// wait says what a trial waits for, unless a later edit is held. That is what its author wants to know.
func (p *pass) wait(n notice) {
	if p.waiting == (notice{}) {
		p.waiting = n
	}
}

// report publishes the result of a pass: in the metrics, in the status on the accepted copy, and in an Event if it is news.
func (p *pass) report(ctx context.Context) error {
	if p.wanted.version != p.good.version {
		p.wait(underWay)
	}
	p.metrics.show(stateOf[p.waiting.reason])
	last := p.status()
	if p.waiting == (notice{}) {
		// A later edit that is held in the same way is news again.
		p.rec.Told = ""
		if last.Waiting.Version != "" && last.Version == p.good.version {
			p.emit(notice{api.ConfigInEffect, "The ConfigMap is back at the configuration that Slurm runs with"})
		}
	} else if p.waiting != underWay {
		p.tell()
	}
	if !p.isKept() {
		return nil
	}
	status := api.ConfigStatus{Version: p.good.version, Since: last.Since}
	if status.Version != last.Version {
		status.Since = p.Clock.Now().UTC()
	}
	if p.waiting != (notice{}) {
		status.Waiting = api.WaitingEdit{Version: p.wanted.version, Reason: p.waiting.reason, Message: p.waiting.message}
	}
	return p.setStatus(ctx, status)
}

// tell makes an Event, unless the last one said the same.
func (p *pass) tell() {
	gist := p.waiting
	if gist.reason == api.WaitingForJobs {
		gist.message = "" // The status follows the jobs.
	}
	digest := digestOf(fmt.Sprint(gist, p.wanted.version))
	if digest == p.rec.Told {
		return
	}
	p.rec.Told = digest
	p.emit(p.waiting)
	if gist.reason == api.ConfigInvalid || gist.reason == api.RestartNeeded {
		p.metrics.count(resultRefused)
	}
}

// emit puts an Event on the ConfigMap or, without that, on the controller's Pod.
func (p *pass) emit(n notice) {
	var regarding client.Object = p.self
	if p.holder != nil && p.holder.source != nil {
		regarding = p.holder.source
	}
	kind := corev1.EventTypeWarning
	if n.reason == api.Reconfigured || n.reason == api.ConfigInEffect {
		kind = corev1.EventTypeNormal
	}
	kube.RecordEvent(p.events, regarding, kind, string(n.reason), "Reconfigure", n.message)
	p.Log.Info(n.message, "reason", n.reason)
}
