package impact

import (
	"fmt"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/text"
)

// Conflict is one change, and the jobs that it would cost.
type Conflict struct {
	// Jobs are IDs that scancel takes. A job is in one Conflict only.
	Jobs []string
	harm
}

// harm is what a hazard does to a job. The zero harm is none.
type harm struct {
	// change is the subject of a sentence, and has its file and line.
	change string
	effect effect
	// update is an argument of scontrol update that saves a job that waits.
	update string
}

// effect has a place for the jobs.
type effect string

const (
	ends     effect = "would end %s"
	mayEnd   effect = "could end %s"
	strands  effect = "would leave %s never to run"
	deprives effect = "would start %s without that resource"
)

// String names the change, the first jobs, and the way out.
func (c Conflict) String() string {
	jobs, they, them := "jobs ", "they are", "them"
	if len(c.Jobs) == 1 {
		jobs, they, them = "job ", "it is", "it"
	}
	text := fmt.Sprintf("%s %s. Wait until %s over, or end %s with scancel", c.change, fmt.Sprintf(string(c.effect), jobs+text.Some(c.Jobs)), they, them)
	if c.update != "" {
		text += ". To keep a queued job, run scontrol update JobId=ID " + c.update
	}
	return text
}

// Conflicts returns what the edit would cost now, in the order of the queue. With none, it can go through.
func (e Edit) Conflicts(q slurm.Queue) (conflicts []Conflict) {
	live := e.on(q)
	var judges []judge
	for _, h := range hazards {
		if h.always || h.arises(e) {
			judges = append(judges, h.judge(live, q))
		}
	}
	index := map[harm]int{}
	for _, job := range q.Jobs {
		for _, judge := range judges {
			found := judge(job)
			if found == (harm{}) {
				continue
			}
			if _, seen := index[found]; !seen {
				index[found], conflicts = len(conflicts), append(conflicts, Conflict{harm: found})
			}
			conflicts[index[found]].Jobs = append(conflicts[index[found]].Jobs, job.ID)
			break
		}
	}
	return conflicts
}

// on returns the edit with the dynamic nodes on both sides.
func (e Edit) on(q slurm.Queue) Edit {
	e.before, e.after = e.before.with(q.DynamicNodes), e.after.with(q.DynamicNodes)
	return e
}
