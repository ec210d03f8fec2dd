package agent

import (
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// owns reports whether the record is this Pod's. One without an owner, whose Comment an admin may have replaced, goes by its address.
func (a *Agent) owns(record slurm.Node) bool {
	if uid := record.Owner().UID; uid != "" && a.pod.UID != "" {
		return uid == a.pod.UID
	}
	address, claimed := a.state.read(claimFile)
	return claimed && address == record.Address
}

// previous returns the owner of the record that this Pod found, once it has looked.
func (a *Agent) previous() (owner slurm.Owner, known bool) {
	comment, known := a.state.read(previousFile)
	return slurm.Node{Comment: comment}.Owner(), known
}

// mayTake returns an error if the record belongs to a Pod that may be alive: one
// of another name that has not let go of it, or one that came after this Pod.
func (a *Agent) mayTake(record slurm.Node) error {
	owner := record.Owner()
	previous, looked := a.previous()
	sameName := owner.String() == a.pod.String()
	released := record.IsEmpty() && (record.Cause().IsOfPod() || record.Is(slurm.Down) && record.Is(slurm.NotResponding))
	switch {
	case owner.UID == "", a.pod.UID == "", owner.UID == a.pod.UID, owner.UID == previous.UID:
	case sameName && looked:
		return waiting(api.NameTaken, "a later Pod %s has the Slurm node %s", owner, a.Name)
	case !sameName && !released:
		return waiting(api.NameTaken, "the name %s belongs to the Pod %s; give this worker another name, or stop that one", a.Name, owner)
	default:
		looked = false
	}
	if looked {
		return nil
	}
	return a.state.write(previousFile, record.Comment)
}
