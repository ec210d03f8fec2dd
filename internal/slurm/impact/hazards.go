package impact

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
)

// hazard is one way in which an edit costs jobs.
type hazard struct {
	// arises tells from the files alone whether any job can be harmed. With always, the judge is asked all the same.
	arises func(Edit) bool
	always bool
	// judge is given the edit with the dynamic nodes.
	judge func(Edit, slurm.Queue) judge
}

type judge func(slurm.QueuedJob) harm

// hazards are tried in order, and a job is blamed on the first that harms it.
var hazards = []hazard{
	{arises: Edit.restartLosesJobs, judge: Edit.judgeRestart},
	{arises: Edit.removesPartition, judge: Edit.judgePartitions, always: true},
	{arises: Edit.changesNodes, judge: Edit.judgeNodes},
	{arises: Edit.leavesLessRoomForNodes, judge: Edit.judgeRoomForNodes},
	{arises: Edit.selectsWholeNodes, judge: Edit.judgeSelectType},
	{arises: Edit.lowersMaxJobCount, judge: Edit.judgeMaxJobCount},
	{arises: Edit.enforcesAssociations, judge: Edit.judgeAssociations},
	{arises: Edit.lowersLicenses, judge: Edit.judgeLicenses},
	{arises: Edit.offersLess, judge: Edit.judgeFit},
}

func (e Edit) restartLosesJobs() bool {
	return slices.ContainsFunc(e.restarts, func(rule restartRule) bool { return e.lossOf(rule) != noJobs })
}

// lossOf lets a controller be added or taken away, as long as the workers still know the address of one.
func (e Edit) lossOf(rule restartRule) loss {
	stays := func(controller slurm.Endpoint) bool { return slices.Contains(e.after.controllers, controller) }
	if rule.key == "SlurmctldHost" && !slices.ContainsFunc(e.before.controllers, stays) {
		return startedJobs
	}
	return rule.loses
}

func (e Edit) judgeRestart(slurm.Queue) judge {
	var waiting, started harm
	for _, rule := range slices.Backward(e.restarts) {
		found := harm{change: "changing " + rule.name() + e.after.outline.where(rule.key).String(), effect: ends}
		switch e.lossOf(rule) {
		case allJobs:
			waiting, started = found, found
		case startedJobs:
			started = found
		}
	}
	return func(job slurm.QueuedJob) harm {
		if job.Waits() {
			return waiting
		}
		return started
	}
}

// keepsOtherPartitions is the first release known to keep a job that loses only one of its partitions.
const keepsOtherPartitions lint.Release = 2605

func (e Edit) removesPartition() bool {
	for name := range e.before.partitions {
		if _, stays := e.after.partitions[name]; !stays {
			return true
		}
	}
	return false
}

// removedPartitions returns what each partition that goes does to its jobs.
func (e Edit) removedPartitions(q slurm.Queue) map[string]harm {
	removed := map[string]harm{}
	// A partition that is in a file that cannot be seen looks like one that was made with scontrol.
	if e.after.complete && !e.after.outline.hasParameter("ReconfigFlags", "KeepPartInfo") {
		for name := range q.Partitions {
			removed[name] = harm{fmt.Sprintf("the partition %s is not in slurm.conf, so a reconfigure removes it, which", name), ends, "Partition=OTHER"}
		}
	}
	for name := range e.before.partitions {
		removed[name] = harm{"removing or renaming the partition " + name, ends, "Partition=OTHER"}
	}
	for name := range e.after.partitions {
		delete(removed, name)
	}
	return removed
}

func (e Edit) judgePartitions(q slurm.Queue) judge {
	removed := e.removedPartitions(q)
	goes := func(name string) bool { return removed[name] != harm{} }
	return func(job slurm.QueuedJob) harm {
		names := slurm.SplitList(job.Partitions)
		first := slices.IndexFunc(names, goes)
		switch {
		case first < 0:
			return harm{}
		case e.release < keepsOtherPartitions:
		case len(slices.DeleteFunc(slices.Clone(names), goes)) > 0:
			return harm{}
		}
		return removed[names[first]]
	}
}

func (c *cluster) isLinear(release lint.Release) bool {
	return restartRule{key: "SelectType"}.valueIn(c.outline, release) == "linear"
}

func (e Edit) selectsWholeNodes() bool {
	return e.after.isLinear(e.release) && !e.before.isLinear(e.release)
}

// judgeSelectType finds the jobs that ask for resources in another way than for each node, such as with --gpus. select/linear cannot give those.
func (e Edit) judgeSelectType(slurm.Queue) judge {
	found := harm{change: "changing SelectType" + e.after.outline.where("SelectType").String() + " to select/linear", effect: ends}
	return func(job slurm.QueuedJob) harm {
		if job.Gres != "" {
			return found
		}
		return harm{}
	}
}

// dropsJobs is the first release that may leave saved jobs out when it has no room for them.
const dropsJobs lint.Release = 2302

func (e Edit) lowersMaxJobCount() bool {
	return e.after.maxJobs < e.before.maxJobs && e.release >= dropsJobs
}

// judgeMaxJobCount names every job, because which are left out depends on their order in the saved state.
func (e Edit) judgeMaxJobCount(q slurm.Queue) judge {
	var found harm
	if q.Records >= e.after.maxJobs {
		found = harm{change: "a MaxJobCount" + e.after.outline.where("MaxJobCount").String() + " that is not above the number of jobs that Slurm remembers", effect: mayEnd}
	}
	return func(slurm.QueuedJob) harm { return found }
}

const enforceKey = "AccountingStorageEnforce"

// needsAssociations reports whether a job needs an association to start. Each option but those about the database's records implies that.
func (c *cluster) needsAssociations() bool {
	return slices.ContainsFunc(slurm.SplitList(strings.ToLower(c.outline.value(enforceKey))), func(option string) bool {
		return !slices.Contains([]string{"0", "none", "nojobs", "nosteps"}, option)
	})
}

func (e Edit) enforcesAssociations() bool {
	return e.after.needsAssociations() && !e.before.needsAssociations()
}

func (e Edit) judgeAssociations(slurm.Queue) judge {
	found := harm{change: enforceKey + e.after.outline.where(enforceKey).String() + ", for users whom sacctmgr does not know,", effect: strands}
	return func(job slurm.QueuedJob) harm {
		if job.Waits() && !job.HasAssociation {
			return found
		}
		return harm{}
	}
}

// lowersLicenses leaves out a license that goes altogether. Its jobs run without it.
func (e Edit) lowersLicenses() bool {
	for name, count := range e.after.licenses {
		if count < e.before.licenses[name] {
			return true
		}
	}
	return false
}

func (e Edit) judgeLicenses(slurm.Queue) judge {
	where := e.after.outline.where("Licenses")
	return func(job slurm.QueuedJob) (found harm) {
		if !job.Waits() {
			return harm{}
		}
		for choice := range strings.SplitSeq(job.Licenses, "|") {
			wanted := slurm.ParseGres(strings.ReplaceAll(choice, ";", ","))
			i := slices.IndexFunc(wanted, func(license slurm.Gres) bool {
				left, stays := e.after.licenses[license.Name]
				return stays && left < license.Count && license.Count <= e.before.licenses[license.Name]
			})
			if i < 0 {
				return harm{}
			}
			found = harm{fmt.Sprintf("lowering the license %s%v", wanted[i].Name, where), strands, "Licenses=FEWER"}
		}
		return found
	}
}
