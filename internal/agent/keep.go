package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/record"
)

// How often Slurm is asked. Each question is a process and a request, so a wait that lasts slows down.
const (
	fastInterval = 50 * time.Millisecond
	askInterval  = 500 * time.Millisecond
	slowInterval = 5 * time.Second
	// restInterval is for a worker that serves. It is how soon the agent notices that slurmctld has lost the record.
	restInterval = 15 * time.Second
	// A pause that is answerFactor times as long as the answer took keeps the load of many workers from growing with their square.
	answerFactor = 500
	longestPause = 2 * time.Minute
)

// backOff returns the pause in a wait that began at start.
func backOff(start time.Time) time.Duration {
	return min(max(fastInterval, time.Since(start)/5), slowInterval)
}

// prepare returns when slurmd may start.
//
// If scontrol fails, slurmd starts all the same: a script may have yet to start munged, and
// slurmd explains a wrong key best. Only a slurmd that is the command waits for a slurmctld that is away.
func (a *Agent) prepare(ctx context.Context, isSlurmd bool) error {
	for start := time.Now(); a.usesSlurm() && ctx.Err() == nil; progress.Pause(ctx, backOff(start)) {
		limited, cancel := context.WithTimeout(ctx, answerTimeout)
		w, wait, err := a.advance(limited, situation{fresh: true, nameIsGuess: !isSlurmd})
		away := limited.Err() != nil || err != nil && strings.Contains(err.Error(), "Unable to contact slurm controller")
		cancel()
		switch otherRelease := a.checkRelease(ctx, err); {
		case otherRelease != nil:
			a.report(api.Upgrade, api.OutOfOrder, otherRelease.Error())
		case err != nil && isSlurmd && away:
			a.report(api.OldRecord, api.Unreachable, err.Error())
		case err != nil:
			return ctx.Err()
		case wait == lifecycle.ForName:
			a.report(api.OldRecord, api.NameTaken, a.whoseName(w))
		case wait == lifecycle.ForPowerUp && time.Since(start) < time.Minute:
			// A slurmctld that has crashed may have forgotten the power-up, and then takes any slurmd.
			a.report(api.Registration, api.Pending, string(wait))
		default:
			return nil
		}
	}
	return ctx.Err()
}

// keep keeps the record true until ctx ends. It leaves the record to the preStop hook once that runs.
func (a *Agent) keep(ctx context.Context) {
	for start := time.Now(); ctx.Err() == nil; {
		slurmd, pause := a.slurmd.look(), backOff(start)
		switch {
		case !a.usesSlurm() || a.state.isStopping():
			<-ctx.Done()
		case slurmd.pid == 0 && !a.hasScontrol():
			a.reportReady(noScontrol)
		case slurmd.pid == 0:
			a.report(api.Registration, api.Missing, "slurmd is not running")
			pause = min(pause, watchInterval)
		case a.tend(ctx, slurmd):
			a.rest(ctx)
			start, pause = time.Now(), 0
		}
		if a.pause(ctx, pause) {
			start = time.Now()
		}
	}
}

// pause reports whether it was cut short because slurmd or a device has come or gone.
func (a *Agent) pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-a.slurmd.changed:
		return true
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return false
}

// tend does what the table says for a running slurmd, and reports whether the worker is ready.
func (a *Agent) tend(ctx context.Context, slurmd slurmdProcess) (ready bool) {
	// The steps of an exchange of records are not cut short: no record exists between two of them.
	acting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(exitTime, cancel) })()
	w, wait, err := a.advance(acting, situation{})
	switch {
	case errors.Is(err, exec.ErrNotFound):
		a.reportReady(noScontrol)
		return true
	case errors.Is(err, record.ErrReserved):
		a.reportReady(err.Error())
	case err != nil:
		a.report(api.Registration, api.Unreachable, err.Error())
	case wait == lifecycle.ForName:
		a.report(api.Registration, api.NameTaken, a.whoseName(w))
	case wait == lifecycle.ForValidSlurmd:
		a.report(api.Registration, api.Invalid, fmt.Sprintf("Slurm calls %s invalid: %s", a.name, cmp.Or(w.Failure.Message, w.Record.Reason)))
	case wait == lifecycle.ForJobs:
		a.report(api.OldJobs, api.Pending, a.name+" is "+w.Record.State.String())
	case wait != "" && w.Claim == lifecycle.NoRecord:
		a.report(api.Registration, api.Missing, "slurmctld has no node "+a.name)
	case wait != "":
		a.report(api.Registration, api.Missing, "the record of "+a.name+" is not from this Pod's slurmd")
	case w.Claim == lifecycle.Own:
		if !slurmd.served {
			a.status = "" // Each slurmd gets a line in the log.
		}
		a.slurmd.noteServed(slurmd.since)
		a.reportReady(a.name + " is registered at " + w.Record.Address)
		return true
	}
	return false
}

const noScontrol = "warning: the image has no scontrol, so the node's record is not kept, and a drain only waits for the jobs' processes"

// rest returns when slurmd has come or gone, when the Pod is resized, or when the record is gone or has another reason.
func (a *Agent) rest(ctx context.Context) {
	// A worker that has lost a device must not stay resumed for long.
	least, most, lost := restInterval, longestPause, a.state.vitals().Lost != ""
	if lost {
		least, most = time.Second, time.Second
	}
	for pause, size := least, a.size(); !a.pause(ctx, pause) && ctx.Err() == nil && a.size() == size; {
		asked := time.Now()
		glance, err := a.slurm.Glance(ctx, a.name)
		pause = min(max(least, answerFactor*time.Since(asked)), most)
		if a.slurmd.look(); err != nil {
			continue
		}
		// A drain cannot see such a job by itself, if slurmctld is away by then.
		a.state.mark(allocatedFile, glance.Allocated && len(a.proc.Find(process.StepDaemon)) == 0)
		if resumed := glance.Reason == "none"; resumed && lost || !resumed && (glance.Reason == "" || glance.Reason != a.reason) {
			a.reason = glance.Reason
			return
		}
	}
}

func (a *Agent) whoseName(w *lifecycle.Worker) string {
	if w.Owner.Namespace == a.pod.Namespace && w.Owner.Pod == a.pod.Name {
		return fmt.Sprintf("a later Pod %s has the Slurm node %s", w.Owner, a.name)
	}
	return fmt.Sprintf("the name %s belongs to the Pod %s; give this worker another name, or stop that one", a.name, w.Owner)
}
