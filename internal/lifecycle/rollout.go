package lifecycle

import (
	"cmp"
	"math"
	"slices"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Rollout is the state of a StatefulSet that the worker controller rolls.
type Rollout struct {
	Set string
	// Outdated counts the Pods that are yet to be replaced.
	Outdated int
	// Halt says which new Pod fails. It is empty if none does.
	Halt string
}

// roll sets the Update of the outdated workers. It only chooses who gets the cause PodOutdated, and the table does the rest.
func roll(sets []Set, workers []*Worker, expected map[string]bool) (rollouts []Rollout) {
	// A Pod that a scale-in is about to remove needs no update, and stands in for no missing Pod.
	bySet := map[string][]*Worker{}
	for _, w := range workers {
		if expected[w.Pod.Name] && !w.Pod.Terminating && w.Pod.Stage != Ended {
			bySet[w.Pod.Set] = append(bySet[w.Pod.Set], w)
		}
	}
	for _, set := range sets {
		members := bySet[set.Name]
		switch {
		case !set.OnDelete || len(members) == 0:
		case set.Revision == "":
			for _, w := range members {
				w.revisionUnknown = true
			}
		case set.Budget == 0:
			mark(set.outdated(members), api.UpdateManual, "")
		default:
			rollouts = append(rollouts, set.roll(members))
		}
	}
	return rollouts
}

// isOutdated stays true while it is not known which Pods are outdated.
func (w *Worker) isOutdated() bool {
	return w.Update == api.UpdateDraining || w.revisionUnknown && w.Drain.Cause == PodOutdated
}

func (set Set) outdated(members []*Worker) []*Worker {
	return slices.DeleteFunc(slices.Clone(members), func(w *Worker) bool { return w.Pod.Revision == set.Revision })
}

func mark(workers []*Worker, reason api.UpdateReason, halt string) {
	for _, w := range workers {
		w.Update, w.Halt = reason, halt
	}
}

func (set Set) roll(members []*Worker) Rollout {
	outdated := set.outdated(members)
	r := Rollout{Set: set.Name, Outdated: len(outdated)}
	// A sleeping Pod shows nothing of its template. So sleepers count against the budget until one worker has served with the new template.
	proven := slices.ContainsFunc(members, func(w *Worker) bool { return w.Owner.Served == set.Revision })
	// Pods that are missing or terminating count against the budget too.
	budget := set.Budget - max(0, set.Replicas-len(members))
	var untried []*Worker
	for _, w := range members {
		isNew := w.Pod.Revision == set.Revision
		if isNew && len(outdated) > 0 && r.Halt == "" && w.haltsRollout(proven) {
			r.Halt = "the new Pod " + w.Pod.Name + " fails (" + string(w.Failure.Reason) + "): " + w.Failure.Message
		}
		if w.IsDormant() && !proven && w.Hold == (Hold{}) {
			untried = append(untried, w)
		}
		if w.isOutOfService() {
			budget--
		}
	}
	if r.Halt != "" {
		mark(outdated, api.UpdateHalted, r.Halt)
		return r
	}
	choose(outdated, budget-len(untried))
	if slices.ContainsFunc(outdated, func(w *Worker) bool { return w.Update == api.UpdateWaiting }) {
		chooseTrial(untried)
	}
	return r
}

func (w *Worker) haltsRollout(proven bool) bool {
	reason := w.Failure.Reason
	return reason != "" && reason != api.FailedPowerSaving && (reason != api.FailedWake || !proven)
}

// isOutOfService is for the budget. An admin's drain, a cordon or a fault does not count, or a few of those would stop every rollout.
func (w *Worker) isOutOfService() bool {
	cause := w.Drain.Cause
	return !w.IsDormant() && (w.Phase == Starting || w.Phase == Failed || w.Pod.Stage != Running || cause == PodOutdated || cause.isOfPod() && cause != DeviceLost)
}

// choose spends the budget on idle workers first, and then on those whose jobs end soonest.
func choose(outdated []*Worker, budget int) {
	slices.SortFunc(outdated, func(a, b *Worker) int {
		return cmp.Or(cmp.Compare(a.freeAt(), b.freeAt()), cmp.Compare(b.Pod.Name, a.Pod.Name))
	})
	for _, w := range outdated {
		w.Update = api.UpdateDraining
		switch {
		case w.IsDormant(), w.isOutOfService():
		case budget <= 0, w.Phase == Draining:
			w.Update = api.UpdateWaiting
		default:
			budget--
		}
	}
}

// chooseTrial has one sleeping worker woken, unless one is waking already.
func chooseTrial(untried []*Worker) {
	if slices.ContainsFunc(untried, func(w *Worker) bool { return w.Phase != Asleep || w.Record.Is(slurm.PowerUp) }) {
		return
	}
	if i := slices.IndexFunc(untried, func(w *Worker) bool { return w.Name != "" && w.Update == "" }); i >= 0 {
		untried[i].Trial = true
	}
}

// freeAt returns when the worker will have no job, in Unix time.
func (w *Worker) freeAt() int64 {
	end := slurm.LastEnd(w.Jobs)
	switch {
	case !w.IsBusy():
		return 0
	case end.IsZero():
		return math.MaxInt64
	}
	return end.Unix()
}
