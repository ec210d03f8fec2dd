package reconfigure

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/kube/refresh"
)

const (
	// comebackTime is how long slurmctld may take to answer after a reconfigure.
	comebackTime = 30 * time.Second
	// maxLate bounds the Pods in the record. Those of a Node that comes back are repaired together.
	maxLate = 1000
)

// retryAfter has the pause after each failed attempt. After one more, only another edit or a restart of slurmctld helps.
var retryAfter = []time.Duration{5 * time.Second, refresh.KubeletPeriod}

func (p *pass) mayAttempt() bool {
	last := p.rec.Attempt
	if last.Digest != p.want.digests.String() || last.Count == 0 {
		return true
	}
	return last.Count <= len(retryAfter) && p.Clock.Since(last.At) >= retryAfter[last.Count-1]
}

// apply reconfigures Slurm, for a change or as the repeat of one.
func (p *pass) apply(ctx context.Context, changed bool) error {
	rec := p.rec
	// Asking Slurm has taken time, and a newer edit may be on its way to the Pods.
	latest, err := p.readEdition(ctx, p.self)
	if p.delivery = nil; err != nil || latest.version != p.want.version || !p.hasArrived() {
		return err
	}
	if digest := p.want.digests.String(); rec.Attempt.Digest != digest {
		rec.Attempt = attempt{Digest: digest}
	}
	rec.Attempt.Count, rec.Attempt.At = rec.Attempt.Count+1, p.Clock.Now().UTC()
	if err := p.saveRecord(ctx, rec); err != nil {
		return err
	}
	if err := p.reconfigure(ctx); err != nil {
		if ctx.Err() == nil {
			rec.Attempt.At = p.Clock.Now().UTC()
			p.metrics.count(resultFailed)
			p.hold(notice{api.ReconfigureFailed, fmt.Sprintf("The change is not in effect: %v", err)})
		}
		return ctx.Err()
	}

	if changed {
		p.metrics.count(resultApplied)
		p.reportChange()
	} else {
		p.metrics.count(resultRepeated)
		p.emit(notice{api.ReconfiguredAgain, "Slurm is reconfigured once more, for any daemon that got its files late"})
	}
	p.metrics.show(stateApplied)
	rec.Files, rec.ConfigMaps = p.want.digests, p.want.found
	rec.Edited, rec.Attempt, rec.Repeat, rec.Told = false, attempt{}, p.nextRepeat(changed), ""
	return nil
}

// reconfigure returns nil once slurmctld answers with the files of this container.
func (p *pass) reconfigure(ctx context.Context) error {
	if err := p.Slurm.Reconfigure(ctx); err != nil {
		return err
	}
	for start := p.Clock.Now(); ; {
		switch matches, err := p.observe(ctx); {
		case matches:
			return nil
		case err == nil:
			return errors.New("after the reconfigure, slurmctld has another slurm.conf than " + p.Pod + ". Its Pod must mount the same ConfigMap, without a subPath")
		case p.Clock.Since(start) > comebackTime || ctx.Err() != nil:
			return errors.New("slurmctld has not answered since the reconfigure, and its log says why. Correct the ConfigMap, and it starts again")
		}
		select {
		case <-ctx.Done():
		case <-p.Clock.After(roundGap):
		}
	}
}

func (p *pass) reportChange() {
	var names []string
	for _, name := range p.want.digests.changedFrom(p.rec.Files) {
		names = append(names, path.Base(name))
	}
	gresChanged := slices.Contains(names, gresConf)
	message := fmt.Sprintf("Slurm %v is reconfigured", p.rec.Release)
	if len(names) > 0 {
		message += " for the change of " + some(names)
	}
	p.emit(notice{api.Reconfigured, message})
	if left := p.pods.notUpdated(p.Pod, p.rec, gresChanged); left != "" {
		p.emit(notice{api.PodsNotUpdated, "Some Pods may still have the old files. " + left})
	}
	if gresChanged && p.rec.Release < reexecutes {
		p.emit(notice{api.RestartNeeded, fmt.Sprintf("On Slurm %v, a change of Type or Cores in gres.conf also needs a restart of slurmctld and of the workers", p.rec.Release)})
	}
}

// nextRepeat asks for none if the controller's own Pod, whose files it has seen, is the only one that a daemon reads them in.
func (p *pass) nextRepeat(changed bool) (next repeat) {
	for _, m := range p.pods {
		if !m.hasDaemon() || m.Name == p.Pod {
			continue
		}
		next.After, next.Always = p.Clock.Now().UTC().Add(refresh.KubeletPeriod), changed
		// A Pod that was ready at an earlier repeat has had its turn.
		wasLate := changed || p.rec.Repeat.Always || slices.Contains(p.rec.Repeat.Late, string(m.UID))
		if wasLate && !kube.IsReady(m.Pod) && len(next.Late) < maxLate {
			next.Late = append(next.Late, string(m.UID))
		}
	}
	return next
}
