package agent

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// Drain is the command drain-node, the Slurm container's preStop hook. It drains
// the node, and returns once its jobs and their epilogs have ended, or the time is up.
func (a *Agent) Drain(ctx context.Context) error {
	_ = a.followSlurmd() // Jobs can outlive slurmd.
	// The drain matters more than the pin.
	if pin, err := a.state.pin(drainFile); err == nil {
		defer pin.Close()
	}
	limited, cancel := context.WithTimeout(ctx, a.Timeout)
	defer cancel()
	jobs := jobWatch{proc: a.proc}
	err := a.repeat(limited, api.Jobs, jobs.pace, func() error {
		return a.state.locked(func() error { return a.checkDrained(limited) })
	})
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	// Slurm would otherwise show the jobs as running until SlurmdTimeout.
	a.log.Printf("slurm.drain-timeout of %v is over; marking %s down, which requeues or ends its jobs", a.Timeout, a.Name)
	ctx, cancel = context.WithTimeout(ctx, lastWordsTimeout)
	defer cancel()
	record, err := a.show(ctx)
	if err != nil || !a.owns(record) {
		return err
	}
	return a.takeDown(ctx, record, slurm.PodTerminating)
}

// checkDrained returns nil once the Pod may end. Each call drains the node
// again if need be: an admin may have resumed it, or a killed slurmctld forgotten.
func (a *Agent) checkDrained(ctx context.Context) error {
	record, err := a.show(ctx)
	if err == nil && record.Is(slurm.Unpowered) && len(a.proc.find(stepDaemon)) == 0 {
		// A drain would requeue the job that Slurm powers it up for, which the next Pod can run.
		a.log.Printf("Slurm has not powered %s up, so there is nothing to drain", a.Name)
		return nil
	}
	if err == nil && !a.owns(record) {
		// The Pod may have been deleted between slurmd's registration and the probe that would have seen it.
		if err = a.claim(ctx, record); err == nil {
			record, err = a.show(ctx)
		}
	}
	if err != nil {
		return a.unlessNoJobCanRun(err)
	}
	if err := a.state.write(drainFile, record.SlurmdStarted.String()); err != nil {
		return err
	}
	if _, err := a.drain(ctx, record, slurm.PodTerminating); err != nil {
		return err
	}
	jobs, _, err := a.slurm.JobsOn(ctx, a.Name)
	if err == nil && len(jobs) == 0 && (!record.IsEmpty() || !record.Is(slurm.Drain|slurm.Fail)) {
		// The record is from before the drain, or from before the last job ended.
		record, err = a.show(ctx)
	}
	switch {
	case err != nil:
		return err
	case len(jobs) > 0:
		return errors.New(describeJobs(jobs))
	case !record.IsEmpty() || !record.Is(slurm.Drain|slurm.Fail):
		return errors.New(a.Name + " is " + record.State.String())
	}
	a.log.Printf("%s is drained", a.Name)
	return nil
}

// hookHasDrained reports whether the preStop hook has run for the record's slurmd, and not for an earlier one.
// While the hook runs the start time says nothing: since Slurm 23.11, a reconfigure renews it.
func (a *Agent) hookHasDrained(record slurm.Node) bool {
	started, _ := a.state.read(drainFile)
	return started == record.SlurmdStarted.String() || a.state.isPinned(drainFile)
}

// unlessNoJobCanRun returns the error of a look-up, which means "keep waiting", unless no job
// runs in this container and Slurm can send none: it has no record of this Pod, or never had.
func (a *Agent) unlessNoJobCanRun(err error) error {
	_, claimed := a.state.read(claimFile)
	_, notOurs := errors.AsType[waitError](err)
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return err
	case len(a.proc.find(stepDaemon)) > 0, claimed && !notOurs && !errors.Is(err, scontrol.ErrNoRecord):
		return waiting(api.Unreachable, "%v", err)
	}
	a.log.Printf("no job runs here, and there is nothing to drain: %v", err)
	return nil
}

func describeJobs(jobs []slurm.Job) string {
	text := "job " + strings.Join(slurm.JobIDs(jobs), ", ")
	if end := slurm.LastEnd(jobs); !end.IsZero() {
		return text + ", until " + end.Format(time.RFC3339) + " at the latest"
	}
	return text + ", with no time limit"
}
