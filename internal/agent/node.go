// Package agent is what runs in a Slurm Pod besides the gate: it keeps the record of a dynamic node up to date.
package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// How often the controller is asked. Each question is a process and an RPC, so
// a wait that lasts slows down.
const (
	// fastInterval is for while a node that should be drained may take jobs.
	fastInterval = 50 * time.Millisecond
	askInterval  = 500 * time.Millisecond
	slowAfter    = time.Minute
	slowdown     = 10
)

// nodeAgent manages the record of one dynamic node.
type nodeAgent struct {
	log  *progress.Log
	node scontrol.Node
	held holdFile
}

// Options are the flags of clear-node and keep-node.
type Options struct {
	Name, StateDir string
	// Timeout limits ClearNode. Zero is no limit.
	Timeout time.Duration
}

// ClearNode is the command clear-node, which runs before slurmd.
func ClearNode(ctx context.Context, o Options, logger *log.Logger) error {
	a := newNodeAgent(o, scontrol.Exec, logger)
	return a.log.Within(ctx, o.Timeout, a.clear)
}

// KeepNode is the command keep-node, which runs beside slurmd. It marks the node down once ctx ends.
func KeepNode(ctx context.Context, o Options, logger *log.Logger) error {
	return newNodeAgent(o, scontrol.Exec, logger).keep(ctx)
}

func newNodeAgent(o Options, run scontrol.Runner, logger *log.Logger) *nodeAgent {
	return &nodeAgent{&progress.Log{Logger: logger}, scontrol.Node{Name: o.Name, Run: run}, holdFile(filepath.Join(o.StateDir, "hold"))}
}

// repeat calls try until it returns nil, and logs why it does not.
func (a *nodeAgent) repeat(ctx context.Context, subject api.Subject, interval time.Duration, try func() error) error {
	for start := time.Now(); ; {
		err := try()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, exec.ErrNotFound):
			return fmt.Errorf("slurm.manage-node needs scontrol and squeue in the Slurm container's image: %w", err)
		case err == nil:
			return nil
		}
		a.log.Waiting(subject, api.Reason{Cause: api.Pending, Message: err.Error()})
		progress.Pause(ctx, interval)
		if time.Since(start) > slowAfter {
			progress.Pause(ctx, (slowdown-1)*interval)
		}
	}
}

// clear deletes the record that an earlier worker of this name left. Slurm
// would keep its features, Gres, CPUs and memory, whatever the new one says.
func (a *nodeAgent) clear(ctx context.Context) error {
	return a.repeat(ctx, api.OldRecord, askInterval, func() error {
		record, err := a.node.Show(ctx)
		switch {
		case errors.Is(err, scontrol.ErrNoRecord):
			a.log.Printf("%s has no old record", a.node.Name)
			return nil
		case err != nil:
			return err
		case !record.Is(slurm.Dynamic):
			a.log.Printf("%s is not a dynamic node, and is left as it is", a.node.Name)
			return nil
		}
		if err := a.held.save(holdOf(record)); err != nil {
			return err
		}
		if err := a.takeDown(ctx, record, "its Pod is being replaced"); err != nil {
			return err
		}
		if record.Is(slurm.Reserved) {
			return errors.New("it is in a reservation, so Slurm will not delete it; take it out of that")
		}
		if err := a.node.Delete(ctx); err != nil {
			return err
		}
		a.log.Printf("deleted the old record of %s", a.node.Name)
		return nil
	})
}

// takeDown marks the node down, which requeues or ends its jobs, and waits for
// them. Slurm 22.05's controller can crash if the node is deleted before that.
func (a *nodeAgent) takeDown(ctx context.Context, record slurm.Node, why string) error {
	held := holdOf(record)
	reason := cmp.Or(held.reason, ownReason+why)
	// The controller may act on slurmd's last answers seconds late, and under
	// ReturnToService=2 any answer makes a down node idle. A drain outlasts that.
	if held == (hold{}) && !record.Is(slurm.Drain) {
		if err := a.node.Set(ctx, slurm.Drain, reason); err != nil {
			return err
		}
	}
	jobs, err := a.node.Jobs(ctx)
	if err == nil && !record.Is(slurm.Down) {
		err = a.node.Set(ctx, slurm.Down, reason)
	}
	if err != nil {
		return err
	}
	return a.repeat(ctx, api.OldJobs, askInterval, func() error {
		left, err := a.node.Completing(ctx, jobs)
		if err == nil && len(left) > 0 {
			return errors.New("still completing: " + strings.Join(left, ", "))
		}
		return err
	})
}

// keep runs beside slurmd until ctx ends, and then marks the node down.
func (a *nodeAgent) keep(ctx context.Context) error {
	address, err := a.waitForRegistration(ctx)
	if err != nil && ctx.Err() == nil {
		return err
	}
	<-ctx.Done()
	// The kubelet kills this container when the Pod's grace period is over.
	const limit = 10 * time.Second
	return a.log.Within(context.WithoutCancel(ctx), limit, func(ctx context.Context) error {
		return a.repeat(ctx, api.Controller, askInterval, func() error { return a.markDownOnExit(ctx, address) })
	})
}

// waitForRegistration waits for slurmd to register, puts back the old record's hold, and returns the new one's address.
func (a *nodeAgent) waitForRegistration(ctx context.Context) (address string, err error) {
	held, err := a.held.load()
	if err != nil {
		return "", err
	}
	interval := askInterval
	if held != (hold{}) {
		interval = fastInterval
	}
	err = a.repeat(ctx, api.Registration, interval, func() error {
		record, err := a.node.Show(ctx)
		address = record.Address
		if err != nil {
			return err
		}
		return a.restore(ctx)
	})
	if err == nil {
		a.log.Printf("%s is registered at %s", a.node.Name, address)
	}
	return address, err
}

func (a *nodeAgent) restore(ctx context.Context) error {
	held, err := a.held.load()
	if err != nil || held == (hold{}) {
		return err
	}
	if err := a.node.Set(ctx, held.state, held.reason); err != nil {
		return err
	}
	a.log.Printf("%s is %s again: %s", a.node.Name, held.state, held.reason)
	return a.held.save(hold{})
}

// markDownOnExit marks the node down, unless it has moved from its address, if it had one.
func (a *nodeAgent) markDownOnExit(ctx context.Context, address string) error {
	held, err := a.held.load()
	if err != nil {
		return err
	}
	record, err := a.node.Show(ctx)
	switch {
	case errors.Is(err, scontrol.ErrNoRecord) && held != (hold{}):
		// slurmd never registered, and the hold would go with this Pod. A record with nothing else carries it to the next.
		if err := errors.Join(a.node.Create(ctx), a.node.Set(ctx, held.state, held.reason)); err != nil {
			return err
		}
		return a.node.Set(ctx, slurm.Down, held.reason)
	case errors.Is(err, scontrol.ErrNoRecord), err == nil && !record.Is(slurm.Dynamic):
		return nil
	case err != nil:
		return err
	case address != "" && record.Address != address:
		a.log.Printf("%s is another Pod's by now, at %s", a.node.Name, record.Address)
		return nil
	case held != (hold{}):
		if err := a.restore(ctx); err != nil {
			return err
		}
		return a.markDownOnExit(ctx, address)
	}
	if err := a.takeDown(ctx, record, "its Pod has stopped"); err != nil {
		return err
	}
	a.log.Printf("%s is down", a.node.Name)
	return nil
}
