package impact

import (
	"fmt"
	"slices"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// nodeChange is what an edit does to a node's jobs.
type nodeChange struct {
	// removed also ends the jobs that only ask for the node by name.
	removed bool
	// all is for each job on the node, and devices for those that hold a generic resource, by its name.
	all     harm
	devices map[string]harm
	// gres is what the node has afterwards, and had is what it had.
	gres, had   []slurm.Gres
	checksTypes bool
}

// changedNodes returns the nodes on which a job can be harmed.
func (e Edit) changedNodes() map[string]nodeChange {
	changed := map[string]nodeChange{}
	// select/linear does not compare a job's cores with the node's, unless it gang-schedules.
	countsCores := !e.after.isLinear(e.release) || e.after.outline.hasParameter("PreemptMode", "gang")
	for name, was := range e.before.nodes {
		is, stays := e.after.nodes[name]
		blame := func(format string, at place) harm { return harm{change: fmt.Sprintf(format, name, at), effect: ends} }
		switch {
		case !stays:
			changed[name] = nodeChange{removed: true, all: blame("removing or renaming the node %s%v", place{})}
		case is.down != place{} && was.down == place{}:
			changed[name] = nodeChange{all: blame("setting the node %s%v DOWN", is.down)}
		case is.Cores != was.Cores && countsCores:
			changed[name] = nodeChange{all: blame("changing the number of cores of the node %s%v", is.at)}
		case is.address != was.address:
			changed[name] = nodeChange{all: blame("changing the address or port of the node %s%v", is.at)}
		case is.Gres != was.Gres:
			change := nodeChange{devices: map[string]harm{}, gres: slurm.ParseGres(is.Gres), had: slurm.ParseGres(was.Gres), checksTypes: e.release > 2205}
			for _, gres := range change.had {
				// Slurm forgets that a job holds a resource that is not in GresTypes.
				if e.before.devices[gres.Name] && slices.Contains(e.after.gresTypes, gres.Name) && change.loses(gres) {
					change.devices[gres.Name] = blame("changing the Gres of the node %s%v", is.at)
				}
			}
			if len(change.devices) > 0 {
				changed[name] = change
			}
		}
	}
	return changed
}

// loses reports whether a job that holds such devices ends. It does if the node has another number of them, also a higher one, or none of the type.
// A job that asked for no type may hold any.
func (c nodeChange) loses(held slurm.Gres) bool {
	goes := func(had slurm.Gres) bool {
		return had.Name == held.Name && (held.Type == "" || held.Type == had.Type) && amount(c.gres, had.Name, had.Type) == 0
	}
	return amount(c.gres, held.Name, "") != amount(c.had, held.Name, "") || c.checksTypes && slices.ContainsFunc(c.had, goes)
}

func (c nodeChange) harmTo(job slurm.QueuedJob) harm {
	if c.all != (harm{}) {
		return c.all
	}
	held := slurm.ParseGres(job.GresPerNode + "," + job.Gres)
	if job.WholeNodes {
		held = c.had
	}
	for _, gres := range held {
		if gres.Name == "shard" || gres.Name == "mps" {
			gres = slurm.Gres{Name: "gpu"} // These are parts of GPUs.
		}
		if found, changes := c.devices[gres.Name]; changes && c.loses(gres) {
			return found
		}
	}
	return harm{}
}

// changesNodes counts a new static node as a change if it may take the place of a dynamic one.
func (e Edit) changesNodes() bool {
	for name := range e.after.nodes {
		if _, known := e.before.nodes[name]; !known && e.before.roomForNodes() > 0 {
			return true
		}
	}
	return len(e.changedNodes()) > 0
}

func (e Edit) judgeNodes(slurm.Queue) judge {
	changed := e.changedNodes()
	return func(job slurm.QueuedJob) harm {
		if job.State == slurm.JobCompleting {
			return harm{}
		}
		for name := range job.Nodes.All() {
			if change, changes := changed[name]; changes && change.harmTo(job) != (harm{}) {
				return change.harmTo(job)
			}
		}
		for name := range job.Required.All() {
			if change := changed[name]; change.removed {
				return harm{change.all.change + ", which is asked for by name,", ends, "ReqNodeList=OTHER"}
			}
		}
		return harm{}
	}
}

// roomForNodes is how many more nodes the cluster can have. Below zero, slurmctld leaves dynamic nodes out when it starts.
func (c *cluster) roomForNodes() int { return c.maxNodes - len(c.nodes) }

func (e Edit) leavesLessRoomForNodes() bool {
	return e.before.roomForNodes() > max(e.after.roomForNodes(), 0)
}

// crowdedOut returns whether a node may be left out. Which ones are depends on their order in the saved state.
func (e Edit) crowdedOut(name string) bool {
	n, known := e.after.nodes[name]
	return known && n.address == "" && e.after.roomForNodes() < 0
}

func (e Edit) judgeRoomForNodes(slurm.Queue) judge {
	found := harm{
		change: fmt.Sprintf("a MaxNodeCount%v below the %d static and dynamic nodes", e.after.outline.where("MaxNodeCount"), len(e.after.nodes)),
		effect: mayEnd,
	}
	return func(job slurm.QueuedJob) harm {
		if slices.ContainsFunc(slices.AppendSeq(slices.Collect(job.Nodes.All()), job.Required.All()), e.crowdedOut) {
			return found
		}
		return harm{}
	}
}
