package lifecycle

import "github.com/slurmgate/slurmgate/internal/slurm"

// Memory is what the agent keeps for as long as its Pod lives.
type Memory struct {
	// Looked is set once Slurm has answered.
	Looked bool
	// Predecessor is the UID of the Pod whose record this Pod may take.
	Predecessor string
	// FoundRecord is set if an earlier slurmd made the record, until this Pod has claimed it.
	FoundRecord bool
	// Carried is the Comment for the next record, from when the agent deletes a record until it has claimed the next.
	Carried string
}

// Recall is Observe for the agent. The worker's Pod has what the agent must remember from now on.
func Recall(pod Pod, s Sighting) *Worker {
	m, owner := &pod.Memory, OwnerIn(s.Record.Comment)
	// A Pod of the same name that was there before this one has ended. One that comes later replaces this one.
	if !m.Looked && owner.Namespace == pod.Namespace && owner.Pod == pod.Name {
		m.Predecessor = owner.UID
	}
	m.Looked = true
	switch w := Observe(pod, s); w.Claim {
	case NoRecord:
		m.FoundRecord = false
	case Free:
		m.Predecessor, m.FoundRecord = owner.UID, s.Record.Is(slurm.Dynamic) && s.Record.Version != "" && m.Carried == ""
	case Own:
		if m.FoundRecord = false; owner.Replacing != OldRecord {
			m.Carried = ""
		}
	case Foreign, Registered:
	}
	return Observe(pod, s)
}
