package workers

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// startTime is for how long an outdated Pod that is starting is left to start. Deleting it could lose an admin's drain, which it carries until slurmd registers.
const startTime = 30 * time.Second

// rollout is the state of a StatefulSet that the controller rolls.
type rollout struct {
	set      *appsv1.StatefulSet
	outdated int
	// halted says which new Pod fails; empty if none does.
	halted string
}

// planRollouts returns the workers that are to be drained for an update.
func (p *plan) planRollouts(s *snapshot) (drain map[*worker]bool) {
	drain = map[*worker]bool{}
	// A Pod that a scale-in is about to remove needs no update, and stands in for no missing one.
	bySet, expected := map[types.UID][]*worker{}, expectedPods(s.sets)
	for _, w := range p.workers {
		if owner := metav1.GetControllerOfNoCopy(w.pod); owner != nil && expected[w.pod.Name] && !w.isTerminating() {
			bySet[owner.UID] = append(bySet[owner.UID], w)
		}
	}
	for i := range s.sets {
		set := &s.sets[i]
		limit := strings.TrimSpace(set.Spec.Template.Annotations[annotations.MaxUnavailable])
		if limit == "" && annotations.SaysYes(set.Spec.Template.Annotations[annotations.Elastic]) {
			limit = "1"
		}
		maxUnavailable, err := annotations.ParseMaxUnavailable(limit)
		if err != nil || set.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType || len(bySet[set.UID]) == 0 {
			continue
		}
		if set.Status.ObservedGeneration < set.Generation {
			// Which Pods are outdated is not known yet, so nothing changes.
			for _, w := range bySet[set.UID] {
				drain[w] = w.record.Cause() == slurm.PodOutdated
			}
			continue
		}
		budget, _ := intstr.GetScaledValueFromIntOrPercent(maxUnavailable, replicasOf(set), false) // It has been parsed.
		p.planRollout(s, set, bySet[set.UID], max(1, budget), drain)
	}
	return drain
}

func (p *plan) planRollout(s *snapshot, set *appsv1.StatefulSet, workers []*worker, budget int, drain map[*worker]bool) {
	r := rollout{set: set}
	var outdated []*worker
	// Pods that are missing or terminating count against the budget too.
	budget -= max(0, replicasOf(set)-len(workers))
	for _, w := range slices.DeleteFunc(slices.Clone(workers), (*worker).isDormant) {
		if w.pod.Labels[appsv1.StatefulSetRevisionLabel] != set.Status.UpdateRevision {
			outdated = append(outdated, w)
		} else if failure := w.failure(); failure != "" && r.halted == "" {
			r.halted = "the new Pod " + w.pod.Name + " " + failure
		}
		if w.isOutOfService() {
			budget--
		}
	}
	r.outdated = len(outdated)
	if r.outdated == 0 {
		r.halted = ""
	}
	p.rollouts = append(p.rollouts, r)
	if r.halted != "" {
		return
	}
	// Idle workers first, and then those whose jobs end soonest.
	slices.SortFunc(outdated, func(a, b *worker) int {
		return cmp.Or(cmp.Compare(a.freeAt(), b.freeAt()), cmp.Compare(b.pod.Name, a.pod.Name))
	})
	for _, w := range outdated {
		p.needsJobs = true
		switch {
		case w.isOutOfService():
		case budget <= 0, w.record.Is(slurm.Unavailable) && w.isBusy():
			continue
		default:
			budget--
		}
		drain[w] = true
		if w.mayBeDeleted(s.now) {
			p.replace = append(p.replace, w)
		}
	}
}

// failure is empty for a worker that works, or may yet.
func (w *worker) failure() string {
	switch {
	case w.state() == api.StateInvalid:
		return "is invalid: " + w.record.Reason
	case isCrashing(w.pod):
		return "crashes"
	case w.isSilent():
		return "does not respond"
	}
	return ""
}

// isOutOfService is for the budget. An admin's drain or a cordon does not count, or a few would stop every rollout.
func (w *worker) isOutOfService() bool {
	cause := w.record.Cause()
	return w.name == "" || !mayRunSlurmd(w.pod) || w.record.Is(slurm.InvalidReg) || w.isSilent() || cause == slurm.PodOutdated || cause.IsOfPod()
}

// freeAt returns when the worker will have no job, in Unix time.
func (w *worker) freeAt() int64 {
	end := slurm.LastEnd(w.jobs)
	switch {
	case !w.isBusy():
		return 0
	case end.IsZero():
		return math.MaxInt64
	}
	return end.Unix()
}

// mayBeDeleted reports whether deleting the Pod can end no job.
func (w *worker) mayBeDeleted(now time.Time) bool {
	if w.name != "" {
		return w.record.Is(slurm.Unavailable) && !w.isBusy()
	}
	// A running Pod without a record may be a worker that is not recognised.
	safe := !mayRunSlurmd(w.pod) || drainsItself(w.pod)
	return safe && now.Sub(w.pod.CreationTimestamp.Time) > startTime
}

func replicasOf(set *appsv1.StatefulSet) int { return int(*cmp.Or(set.Spec.Replicas, new(int32(1)))) }

// expectedPods returns the names of the Pods that the StatefulSets have, or will make.
func expectedPods(sets []appsv1.StatefulSet) map[string]bool {
	// No Slurm cluster has more nodes.
	const most = 65536
	names := map[string]bool{}
	for i := range sets {
		set := &sets[i]
		first := int(cmp.Or(set.Spec.Ordinals, &appsv1.StatefulSetOrdinals{}).Start)
		for n := range min(replicasOf(set), most) {
			names[fmt.Sprint(set.Name, "-", first+n)] = true
		}
	}
	return names
}
