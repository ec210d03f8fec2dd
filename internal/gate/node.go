package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// How often the controller is asked. Each question is a process and an RPC, so
// a wait that lasts slows down.
const (
	// eagerInterval is for while a node that should be drained may take jobs.
	eagerInterval = 50 * time.Millisecond
	askInterval   = 500 * time.Millisecond
	slowAfter     = time.Minute
	slowdown      = 10
)

// manager keeps the record of one dynamic node true.
type manager struct {
	*progress
	node scontrol.Node
	held holdFile
}

// repeat calls try until it returns nil, and logs why it does not.
func (m *manager) repeat(ctx context.Context, subject api.Subject, interval time.Duration, try func() error) error {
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
		m.because(subject)(err.Error())
		if pause(ctx, interval); time.Since(start) > slowAfter {
			pause(ctx, (slowdown-1)*interval)
		}
	}
}

// clear deletes the record that an earlier worker of this name left. Slurm
// would keep its features, Gres, CPUs and memory, whatever the new one says.
func (m *manager) clear(ctx context.Context) error {
	return m.repeat(ctx, api.OldRecord, askInterval, func() error {
		record, err := m.node.Show(ctx)
		switch {
		case errors.Is(err, scontrol.ErrNoRecord):
			m.logger.Printf("%s has no old record", m.node.Name)
			return nil
		case err != nil:
			return err
		case !record.Is(slurm.Dynamic):
			m.logger.Printf("%s is not a dynamic node, and is left as it is", m.node.Name)
			return nil
		}
		if err := m.held.save(holdOf(record)); err != nil {
			return err
		}
		if err := m.takeDown(ctx, record, "its Pod is being replaced"); err != nil {
			return err
		}
		if record.Is(slurm.Reserved) {
			return errors.New("it is in a reservation, so Slurm will not delete it; take it out of that")
		}
		if err := m.node.Delete(ctx); err != nil {
			return err
		}
		m.logger.Printf("deleted the old record of %s", m.node.Name)
		return nil
	})
}

// takeDown marks the node down, which requeues or ends its jobs, and waits for
// them. Slurm 22.05's controller can crash if the node is deleted before that.
func (m *manager) takeDown(ctx context.Context, record slurm.Node, why string) error {
	held := holdOf(record)
	reason := cmp.Or(held.reason, ownReason+why)
	// The controller may act on slurmd's last answers seconds late, and under
	// ReturnToService=2 any answer makes a down node idle. A drain outlasts that.
	if held == (hold{}) && !record.Is(slurm.Drain) {
		if err := m.node.Set(ctx, slurm.Drain, reason); err != nil {
			return err
		}
	}
	jobs, err := m.node.Jobs(ctx)
	if err == nil && !record.Is(slurm.Down) {
		err = m.node.Set(ctx, slurm.Down, reason)
	}
	if err != nil {
		return err
	}
	return m.repeat(ctx, api.OldJobs, askInterval, func() error {
		left, err := m.node.Completing(ctx, jobs)
		if err == nil && len(left) > 0 {
			return errors.New("still completing: " + strings.Join(left, ", "))
		}
		return err
	})
}

// keep runs beside slurmd until ctx ends, and then marks the node down.
func (m *manager) keep(ctx context.Context) error {
	address, err := m.welcome(ctx)
	if err != nil && ctx.Err() == nil {
		return err
	}
	<-ctx.Done()
	// The kubelet kills this container when the Pod's grace period is over.
	const limit = 10 * time.Second
	return m.within(context.WithoutCancel(ctx), limit, func(ctx context.Context) error {
		return m.repeat(ctx, api.Controller, askInterval, func() error { return m.seeOff(ctx, address) })
	})
}

// welcome waits for slurmd to register, puts back the old record's hold, and returns the new one's address.
func (m *manager) welcome(ctx context.Context) (address string, err error) {
	held, err := m.held.load()
	if err != nil {
		return "", err
	}
	interval := askInterval
	if held != (hold{}) {
		interval = eagerInterval
	}
	err = m.repeat(ctx, api.Registration, interval, func() error {
		record, err := m.node.Show(ctx)
		if address = record.Address; err != nil {
			return err
		}
		return m.restore(ctx)
	})
	if err == nil {
		m.logger.Printf("%s is registered at %s", m.node.Name, address)
	}
	return address, err
}

func (m *manager) restore(ctx context.Context) error {
	held, err := m.held.load()
	if err != nil || held == (hold{}) {
		return err
	}
	if err := m.node.Set(ctx, held.state, held.reason); err != nil {
		return err
	}
	m.logger.Printf("%s is %s again: %s", m.node.Name, held.state, held.reason)
	return m.held.save(hold{})
}

// seeOff marks the node down, unless it has moved from its address, if it had one.
func (m *manager) seeOff(ctx context.Context, address string) error {
	held, err := m.held.load()
	if err != nil {
		return err
	}
	record, err := m.node.Show(ctx)
	switch {
	case errors.Is(err, scontrol.ErrNoRecord) && held != (hold{}):
		// slurmd never registered, and the hold would go with this Pod. A record with nothing else carries it to the next.
		if err := errors.Join(m.node.Create(ctx), m.node.Set(ctx, held.state, held.reason)); err != nil {
			return err
		}
		return m.node.Set(ctx, slurm.Down, held.reason)
	case errors.Is(err, scontrol.ErrNoRecord), err == nil && !record.Is(slurm.Dynamic):
		return nil
	case err != nil:
		return err
	case address != "" && record.Address != address:
		m.logger.Printf("%s is another Pod's by now, at %s", m.node.Name, record.Address)
		return nil
	case held != (hold{}):
		if err := m.restore(ctx); err != nil {
			return err
		}
		return m.seeOff(ctx, address)
	}
	if err := m.takeDown(ctx, record, "its Pod has stopped"); err != nil {
		return err
	}
	m.logger.Printf("%s is down", m.node.Name)
	return nil
}
