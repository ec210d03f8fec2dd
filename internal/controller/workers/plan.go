package workers

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// plan is what one pass does.
type plan struct {
	workers []*worker
	// drain and resume have the names of Slurm nodes.
	drain  map[slurm.Cause][]string
	resume []string
	// comments say whose the records are, by node.
	comments map[string]string
	// gone are the records whose Pods no longer exist, and which are to be drained or removed.
	gone []orphan
	// replace are the outdated Pods to delete.
	replace  []*worker
	rollouts []rollout
	elasticPlan
	// needsJobs is set if the plan depends on the jobs, and so holds only if the snapshot has them.
	needsJobs bool
}

// planFor is a pure function. Every action is one that the next snapshot would ask for again if it failed.
func planFor(s *snapshot) plan {
	p := plan{workers: s.workers(), drain: map[slurm.Cause][]string{}, comments: map[string]string{}}
	outdated := p.planRollouts(s)
	sets := map[string]*appsv1.StatefulSet{}
	for i := range s.sets {
		sets[s.sets[i].Name] = &s.sets[i]
	}
	for _, w := range p.workers {
		if w.isDormant() && !w.isTerminating() {
			p.planDormant(s, w, sets[setOf(w.pod)])
			continue
		}
		if w.name == "" || w.isTerminating() {
			continue
		}
		p.needsJobs = p.needsJobs || w.isBusy() || w.record.Is(slurm.Unavailable)
		p.planDrain(s, w, outdated[w])
		// A record is claimed only once the old Pod's drain is gone. After that, the drain would pass for this Pod's own, and stay.
		if !w.hasOldDrain(s) {
			p.planOwner(s, w)
		}
	}
	p.gone = orphans(s, p.workers)
	p.needsJobs = p.needsJobs || len(p.gone) > 0 || slices.ContainsFunc(p.workers, (*worker).isBusy)
	return p
}

// isUnsettled reports whether the plan changes Slurm, or a rollout waits for a job to end.
func (p *plan) isUnsettled() bool {
	return len(p.drain)+len(p.idle)+len(p.resume)+len(p.comments)+len(p.declare)+len(p.powerDown) > 0 ||
		slices.ContainsFunc(p.workers, func(w *worker) bool { return w.record.Cause() == slurm.PodOutdated })
}

// planDrain drains a worker for a cause, or lifts a drain whose cause is over.
// It never touches somebody else's drain, nor that of a Pod's own hook.
func (p *plan) planDrain(s *snapshot, w *worker, outdated bool) {
	leaving, nodeKnown := s.leaving[w.pod.Spec.NodeName]
	var wanted slurm.Cause
	switch {
	case leaving:
		wanted = slurm.NodeCordoned
	case outdated:
		wanted = slurm.PodOutdated
	}
	record, cause := w.record, w.record.Cause()
	ours := w.hasOldDrain(s) || cause == slurm.PodGone || cause == slurm.PodOutdated || cause == slurm.NodeCordoned && nodeKnown
	switch {
	case record.Is(slurm.Unavailable) && !ours, cause == wanted && (cause != "" || !ours):
	case record.Is(slurm.PoweringUp):
		// A drain would requeue the job that it is powering up for.
	case wanted != "":
		p.drain[wanted] = append(p.drain[wanted], w.name)
	case record.Is(slurm.InvalidReg), w.isSilent():
		// Slurm refuses to resume the first, and would send jobs to the second.
	default:
		p.resume = append(p.resume, w.name)
	}
}

// hasOldDrain reports whether jobs are kept off the worker for what was only true of an earlier Pod.
func (w *worker) hasOldDrain(s *snapshot) bool {
	owner := w.record.Owner().UID
	// Slurm's verdict is on the new slurmd, if that is invalid or silent.
	forOldSlurmd := w.record.Holder(s.SlurmUser) == slurm.SlurmForSlurmd && !w.record.Is(slurm.InvalidReg) && !w.isSilent()
	return owner != "" && owner != string(w.pod.UID) && (w.record.Cause().IsOfPod() || forOldSlurmd)
}

// planOwner writes the Pod into its record.
func (p *plan) planOwner(s *snapshot, w *worker) {
	previous := w.record.Owner()
	owner := slurm.Owner{Namespace: w.pod.Namespace, Pod: w.pod.Name, UID: string(w.pod.UID), Machine: w.pod.Spec.NodeName, Shape: previous.Shape}
	if holder := w.record.Holder(s.SlurmUser); holder == slurm.Admin || holder == slurm.SlurmForMachine {
		owner = owner.Inheriting(previous)
	}
	if owner != previous {
		p.comments[w.name] = w.record.CommentWith(owner)
	}
}

// orphan is a record of this namespace whose Pod no longer exists.
type orphan struct {
	name  string
	owner slurm.Owner
	// remove is false if it is only to be drained, so that no job is sent there.
	remove bool
}

// orphans leaves out every record without an owner, such as that of a bare-metal node.
func orphans(s *snapshot, workers []*worker) (all []orphan) {
	live, taken, misfit, expected := s.liveUIDs(), map[string]bool{}, map[string]bool{}, expectedPods(s.sets)
	for _, w := range workers {
		taken[w.name] = taken[w.name] || !hasEnded(w.pod)
		expected[w.pod.Name] = expected[w.pod.Name] || !hasEnded(w.pod)
		// A worker that has become elastic cannot use the record that it had.
		misfit[w.pod.Name] = w.name == "" && isAsleep(w.pod)
	}
	for _, name := range slices.Sorted(maps.Keys(s.records)) {
		record, owner := s.records[name], s.records[name].Owner()
		switch holder := record.Holder(s.SlurmUser); {
		case owner.UID == "" || owner.Namespace != s.namespace || live[owner.UID] || taken[name]:
		case record.Is(slurm.Cloud) && (owner.Shape == "" || expected[owner.Pod]):
			// Somebody else declared it, or its next Pod is about to be made.
		case holder == slurm.Nobody:
			all = append(all, orphan{name, owner, false})
		case holder == slurm.Admin || expected[owner.Pod] && !misfit[name] || !record.Is(slurm.Dynamic) || record.Is(slurm.Reserved):
		case record.IsEmpty() && len(s.jobs[name]) == 0:
			all = append(all, orphan{name, owner, true})
		}
	}
	return all
}
