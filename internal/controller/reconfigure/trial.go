package reconfigure

import (
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
	"github.com/slurmgate/slurmgate/internal/text"
)

const (
	// comebackTime is how long slurmctld may take to answer after a reconfigure. It first reads all of its jobs.
	comebackTime = 2 * time.Minute
	// comebackPoll is the time between passes until it does.
	comebackPoll = 250 * time.Millisecond
	// A reconfigure that slurmctld refuses is tried again after retryAfter, up to maxAttempts in all.
	retryAfter  = 5 * time.Second
	maxAttempts = 2

	// reexecutes is the first release whose reconfigure starts the daemons anew.
	reexecutes lint.Release = 2311
)

func rolledBack(why string) notice {
	return notice{api.ConfigRolledBack, "The change is undone, and the Pods have the last good files again, because " + why}
}

// try takes the next step in bringing the accepted edition into effect, and returns when to take another.
func (p *pass) try(ctx context.Context) (time.Duration, error) {
	t := &p.rec.Trial
	// This does not wait for Slurm: the files that the Pods have may be what keeps it down.
	if t.Attempts == 0 {
		if wait := p.deliver(ctx); wait > 0 {
			return wait, nil
		}
	}
	restart, needsRestart := p.judge().edit(p.good, p.accepted).Restart()
	// A slurmctld that has only restarted has told no slurmd to read its files.
	restarted := t.Attempts > 0 && p.pods.restartedSince(t.At)
	reloaded := t.Attempts > 0 && !restarted && (!p.loaded.Boot.Equal(t.Boot) || t.Sent && p.rec.Release < reexecutes)
	switch waited := p.Clock.Since(t.At); {
	case p.askErr != nil && t.Attempts == 0:
		p.wait(notice{api.ReconfigureWaiting, "The Pods have the files, and the change waits for slurmctld to answer"})
		return pollTime, nil
	case p.askErr != nil && min(waited, p.Clock.Since(p.started)) > comebackTime:
		return p.giveUp(ctx, fmt.Sprintf("slurmctld has not answered for %v since the reconfigure. Its log says why", comebackTime))
	case p.askErr != nil:
		return comebackPoll, nil //nolint:nilerr // slurmctld is starting.
	case needsRestart && !p.loaded.Matches:
		p.wait(notApplied(api.RestartNeeded, restart.String()))
		return pollTime, nil
	case needsRestart && restart.Workers:
		// A reconfigure would cost the jobs of the workers that have yet to restart.
		p.emit(notice{api.ConfigInEffect, "slurmctld has restarted with the change. Restart the workers that are older than the change"})
		return roundGap, p.finish(ctx)
	case reloaded && p.loaded.Matches:
		return roundGap, p.succeed(ctx)
	case t.Attempts == 0 || restarted:
		return p.reconfigure(ctx)
	case reloaded:
		t.Refusal = "after the reconfigure, slurmctld has another slurm.conf than " + p.Pod + ". Its Pod must mount the same ConfigMap, without a subPath"
	case t.Refusal == "" && waited < retryAfter:
		return comebackPoll, nil // The old slurmctld still answers.
	case t.Refusal == "":
		t.Refusal = "slurmctld has not read its files again"
	}
	if t.Attempts >= maxAttempts {
		return p.giveUp(ctx, t.Refusal)
	}
	p.wait(notice{api.ReconfigureFailed, "The change is not in effect: " + t.Refusal})
	if wait := retryAfter - p.Clock.Since(t.At); wait > 0 {
		return wait, nil
	}
	return p.reconfigure(ctx)
}

func (p *pass) reconfigure(ctx context.Context) (time.Duration, error) {
	if !p.hasArrived() {
		p.delivery, p.rec.Trial = nil, trial{Version: p.accepted.version}
		return roundGap, nil
	}
	// A restart of slurmctld or an admin may have brought the partitions back.
	if edit := p.judge().edit(p.good, p.accepted); edit.MayEndJobs() && !p.loaded.Matches {
		if queue, held := p.look(ctx, edit); held != (notice{}) || p.deletePartitions(ctx, edit.Removes(queue)) != (notice{}) {
			return comebackPoll, p.publish(ctx, p.good)
		}
	}
	t := &p.rec.Trial
	*t = trial{Version: t.Version, Arrived: t.Arrived, Attempts: t.Attempts + 1, At: p.Clock.Now().UTC(), Boot: p.loaded.Boot.UTC()}
	if err := p.saveRecord(ctx, p.rec); err != nil {
		return 0, err
	}
	if err := p.Slurm.Reconfigure(ctx); err != nil {
		t.Refusal = err.Error()
	} else {
		t.Sent = true
	}
	return comebackPoll / 5, ctx.Err()
}

// succeed ends a trial after its reconfigure.
func (p *pass) succeed(ctx context.Context) error {
	if err := p.stamp(ctx, api.ConfigVersion{Version: p.accepted.version, Reconfigured: p.rec.Trial.At}); err != nil {
		return err
	}
	var names []string
	for _, name := range p.accepted.files.digests().changedFrom(p.good.files.digests()) {
		names = append(names, path.Base(name))
	}
	isEdit := p.accepted.version != p.good.version
	if !p.loaded.KeepsPartitions {
		p.rec.Closed = nil
	}
	if err := p.finish(ctx); err != nil || !isEdit {
		return err
	}

	p.metrics.count(resultApplied)
	message := fmt.Sprintf("Slurm %v is reconfigured", p.rec.Release)
	if len(names) > 0 {
		message += " for the change of " + text.Some(names)
	}
	p.emit(notice{api.Reconfigured, message + ". The version is " + p.accepted.version})
	gresChanged := slices.Contains(names, gresConf)
	if left := p.pods.notUpdated(p.Pod, gresChanged); left != "" {
		p.emit(notice{api.PodsNotUpdated, "Some Pods may still have the old files. " + left})
	}
	if gresChanged && p.rec.Release < reexecutes {
		p.emit(notice{api.RestartNeeded, fmt.Sprintf("On Slurm %v, a change of Type or Cores in gres.conf also needs a restart of slurmctld and of the workers", p.rec.Release)})
	}
	return nil
}

// finish ends a trial whose edition is in effect.
func (p *pass) finish(ctx context.Context) error {
	if err := p.confirm(ctx); err != nil {
		return err
	}
	p.delivery, p.rec.Trial, p.rec.Files = nil, trial{Version: p.accepted.version}, p.accepted.files.digests()
	return nil
}

// giveUp goes back to the good edition, which then has a trial of its own.
func (p *pass) giveUp(ctx context.Context, why string) (time.Duration, error) {
	if p.accepted.version == p.good.version {
		p.wait(notice{api.ReconfigureFailed, "Slurm does not run with the accepted files: " + why})
		return pollTime, nil
	}
	p.rec.Failed = failure{p.accepted.version, p.image(), why}
	if err := p.saveRecord(ctx, p.rec); err != nil {
		return 0, err
	}
	p.metrics.count(resultFailed)
	p.waiting = rolledBack(why)
	return comebackPoll / 5, p.publish(ctx, p.good)
}
