package agent

import (
	"cmp"
	"context"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// hold keeps jobs off a node, and must outlive the node's record. The zero one is none.
type hold struct {
	state  slurm.NodeState
	reason string
}

// holdOf returns an admin's hold, and Slurm's verdict on a machine while the Pod is on that machine.
// It leaves out what Slurm or slurmgate said of an earlier worker.
func (a *Agent) holdOf(record slurm.Node) hold {
	machine := record.Owner().Machine
	moved := machine != "" && a.pod.Machine != "" && machine != a.pod.Machine
	switch holder := record.Holder(a.settings.SlurmUser); {
	case holder != slurm.Admin && (holder != slurm.SlurmForMachine || moved):
		return hold{}
	case record.Is(slurm.Drain):
		return hold{slurm.Drain, cmp.Or(record.HoldReason(), "drained")}
	case record.Is(slurm.Fail):
		return hold{slurm.Fail, cmp.Or(record.HoldReason(), "failing")}
	}
	return hold{slurm.Down, record.HoldReason()}
}

func (d stateDir) saveHold(h hold) error {
	if h == (hold{}) {
		return d.remove(holdFile)
	}
	return d.write(holdFile, h.state.String()+" "+h.reason)
}

func (d stateDir) savedHold() hold {
	content, _ := d.read(holdFile)
	state, reason, _ := strings.Cut(content, " ")
	return hold{slurm.ParseNodeState(state), reason}
}

// restoreHold gives the record the hold that its predecessor had, if there is one.
func (a *Agent) restoreHold(ctx context.Context) error {
	held := a.state.savedHold()
	if held == (hold{}) {
		return nil
	}
	states := []slurm.NodeState{held.state}
	if held.state == slurm.Down {
		states = []slurm.NodeState{slurm.Drain, slurm.Down} // See drain.
	}
	for _, state := range states {
		if err := a.slurm.Set(ctx, a.Name, state, held.reason); err != nil {
			return err
		}
	}
	a.log.Printf("%s is %s again: %s", a.Name, held.state, held.reason)
	return a.state.saveHold(hold{})
}

// drain keeps new jobs off the node, and returns the reason that it then has. Somebody else's reason stays.
//
// A node that is down is drained too: the controller may act on slurmd's last answers
// seconds late, and under ReturnToService=2 any answer makes a down node idle.
func (a *Agent) drain(ctx context.Context, record slurm.Node, cause slurm.Cause) (reason string, err error) {
	held := a.holdOf(record)
	reason = cmp.Or(held.reason, string(cause))
	if held.state&(slurm.Drain|slurm.Fail) == 0 && record.Cause() != cause {
		err = a.slurm.Set(ctx, a.Name, slurm.Drain, reason)
	}
	return reason, err
}
