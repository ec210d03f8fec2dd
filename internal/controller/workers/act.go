package workers

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/record"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// batch bounds the nodes in one command, and the steps of each kind in one pass, so that a cordon never waits long for the next pass.
const batch = 100

// step is a row of the table, with the workers that are at it.
type step struct {
	lifecycle.Step
	workers []*lifecycle.Worker
}

// plan is what one pass does. The next snapshot asks again for each action that has failed.
type plan struct {
	lifecycle.View
	steps []step
}

func planFor(view lifecycle.View) plan {
	p := plan{View: view}
	for _, w := range slices.Concat(view.Workers, view.Orphans) {
		next := lifecycle.Next(lifecycle.Controller, w)
		if len(next.Actions) == 0 {
			continue
		}
		i := slices.IndexFunc(p.steps, func(s step) bool { return s.Why == next.Why })
		if i < 0 {
			i, p.steps = len(p.steps), append(p.steps, step{Step: next})
		}
		p.steps[i].workers = append(p.steps[i].workers, w)
	}
	// Slurm cannot make a change depend on what was read, so the less time between the read and a change of a drain, the better.
	slices.SortStableFunc(p.steps, func(a, b step) int { return rank(a) - rank(b) })
	return p
}

func rank(s step) int {
	if slices.Contains([]lifecycle.Action{lifecycle.SetDrain, lifecycle.Resume, lifecycle.SetIdle, lifecycle.TakeOver}, s.Actions[0]) {
		return 0
	}
	return 1
}

// needsJobs reports whether the plan depends on the jobs, and so holds only if the snapshot has them.
func (p *plan) needsJobs() bool {
	return slices.ContainsFunc(slices.Concat(p.Workers, p.Orphans), func(w *lifecycle.Worker) bool {
		// A suspended job does not show in the record, and matters once the worker may be deleted.
		mayGo := w.Pod.Stage != lifecycle.Gated && (w.Record.Is(slurm.Unavailable) || w.IsDormant() || w.Pod.LacksSuspendTime)
		return w.IsBusy() || mayGo && w.Phase != lifecycle.Gone || w.Phase == lifecycle.Gone && !w.Record.Is(slurm.Down|slurm.PoweredDown)
	})
}

// isUnsettled reports whether the plan changes something, or a rollout waits for a job to end.
func (p *plan) isUnsettled() bool {
	// These are asked for in each pass, for as long as there is a reason not to carry them out.
	changes := func(s step) bool {
		if slices.Contains(s.Actions, lifecycle.Declare) {
			return slices.ContainsFunc(s.workers, func(w *lifecycle.Worker) bool { return w.Pod.Problem == "" })
		}
		return s.Actions[0] != lifecycle.Remove && s.Actions[0] != lifecycle.KeepAvailable
	}
	return slices.ContainsFunc(p.steps, changes) ||
		slices.ContainsFunc(p.Workers, func(w *lifecycle.Worker) bool { return w.Drain.Cause == lifecycle.PodOutdated })
}

func (r *reconciler) writer() record.Writer {
	return record.Writer{Slurm: r.Slurm, Version: r.settings.Version, Actor: lifecycle.Controller, Carry: func(comment string) error {
		r.power.carried[lifecycle.OwnerIn(comment).Pod] = comment
		return nil
	}}
}

// carryOut goes on after a step that fails.
func (r *reconciler) carryOut(ctx context.Context, s *snapshot, steps []step) (err error) {
	for _, each := range steps {
		err = errors.Join(err, r.take(ctx, s, each))
	}
	return err
}

// take gives Slurm one command for many workers where it can.
func (r *reconciler) take(ctx context.Context, s *snapshot, each step) (err error) {
	first, workers := each.Actions[0], each.workers
	switch {
	case first == lifecycle.KeepAvailable:
		return r.keepAvailable(ctx, s, workers)
	case first == lifecycle.Attach:
		workers = workers[:min(len(workers), declareBatch)]
		return r.done(first, r.writer().Attach(ctx, workers...), namesOf(workers)...)
	case first == lifecycle.Declare:
		return r.declare(ctx, s, workers)
	case first == lifecycle.GiveUp:
		return r.giveUp(ctx, s, workers)
	case first == lifecycle.Remove:
		return r.remove(ctx, s, workers)
	case len(each.Actions) == 1 && workers[0].Phase != lifecycle.Gone && rank(each) == 0 && first != lifecycle.TakeOver:
		return r.inBatches(ctx, first, workers)
	}
	for _, w := range workers[:min(len(workers), batch)] {
		err = errors.Join(err, r.takeFor(ctx, s, each.Actions, w))
	}
	return err
}

func (r *reconciler) takeFor(ctx context.Context, s *snapshot, actions []lifecycle.Action, w *lifecycle.Worker) error {
	if w.Phase == lifecycle.Gone {
		if gone, err := r.isGone(ctx, s, w); !gone {
			return err
		}
		// A new Pod may have claimed the record since the snapshot.
		if now, err := r.Slurm.Node(ctx, w.Name); err != nil || now != w.Record {
			return err
		}
	}
	if slices.Contains(actions, lifecycle.Declare) && (len(r.power.lacks) > 0 || r.awaitsLines(&w.Pod, s.shapes[w.Pod.UID])) {
		return nil // The old record stays until the new one can be made.
	}
	for _, action := range actions {
		var err error
		switch action {
		case lifecycle.Wake:
			err = r.wake(ctx, s, w)
		case lifecycle.Sleep:
			err = r.sleep(ctx, s, w)
		case lifecycle.Replace:
			err = r.replace(ctx, s.pod(w), w.Record.Is(slurm.RebootIssued))
		case lifecycle.Warn:
			err = r.warn(ctx, s, w)
		case lifecycle.Declare:
			delete(s.records, w.Name) // Detach has made room.
			err = r.declare(ctx, s, []*lifecycle.Worker{w})
		case lifecycle.PowerDown, lifecycle.SetDown:
			err = r.endJobs(ctx, s, action, w)
		default:
			err = r.done(action, r.writer().Do(ctx, action, w), w.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// endJobs reads a sleeping Pod again: the action would end the jobs of a Pod that the cache does not yet show awake.
func (r *reconciler) endJobs(ctx context.Context, s *snapshot, action lifecycle.Action, w *lifecycle.Worker) error {
	if w.Pod.Stage == lifecycle.Gated {
		var whole corev1.Pod
		if err := r.live.Get(ctx, client.ObjectKeyFromObject(s.pod(w)), &whole); err != nil || !kube.IsAsleep(&whole) {
			return client.IgnoreNotFound(err)
		}
	}
	return r.done(action, r.writer().Do(ctx, action, w), w.Name)
}

// inBatches lets one worker stand for all that get the same reason, with the list of their nodes as its name.
func (r *reconciler) inBatches(ctx context.Context, action lifecycle.Action, workers []*lifecycle.Worker) (err error) {
	byReason := map[string][]*lifecycle.Worker{}
	for _, w := range workers {
		reason := w.Reason(lifecycle.Controller)
		byReason[reason] = append(byReason[reason], w)
	}
	for _, group := range byReason {
		for some := range slices.Chunk(group, batch) {
			all, names := *some[0], namesOf(some)
			all.Name = strings.Join(names, ",")
			err = errors.Join(err, r.done(action, r.writer().Do(ctx, action, &all), names...))
		}
	}
	return err
}

func namesOf(workers []*lifecycle.Worker) (names []string) {
	for _, w := range workers {
		names = append(names, w.Name)
	}
	return names
}

// done counts and logs an action on some nodes, and returns its error.
func (r *reconciler) done(action lifecycle.Action, err error, names ...string) error {
	r.metrics.count(metricOf(action), len(names), err)
	if err == nil && len(names) > 0 {
		r.Log.Info(string(action), "nodes", names)
	}
	return err
}

func (r *reconciler) replace(ctx context.Context, pod *corev1.Pod, reboots bool) error {
	err := r.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil // The cache is behind.
	}
	switch {
	case r.done(lifecycle.Replace, err, pod.Name) != nil:
	case reboots:
		r.events.Eventf(pod, nil, corev1.EventTypeNormal, "Rebooting", "Delete", "Slurm reboots the node, so the Pod is deleted")
	default:
		r.events.Eventf(pod, nil, corev1.EventTypeNormal, "Updating", "Delete", "The Pod is outdated and has no job, so it is deleted")
	}
	return err
}

// remove waits between two tries for the same records, because each try reads the whole queue.
func (r *reconciler) remove(ctx context.Context, s *snapshot, workers []*lifecycle.Worker) error {
	names := strings.Join(namesOf(workers), ",")
	if names == r.kept && s.now.Sub(r.keptAt) < 4*r.Interval {
		return nil
	}
	r.kept, r.keptAt = names, s.now
	removed, err := r.writer().Remove(ctx, func(w *lifecycle.Worker) (bool, error) { return r.isGone(ctx, s, w) }, batch, workers...)
	return errors.Join(err, r.done(lifecycle.Remove, nil, removed...))
}

// isGone asks the API server, because the cache may lack a Pod that has just been made.
func (r *reconciler) isGone(ctx context.Context, s *snapshot, w *lifecycle.Worker) (bool, error) {
	var pod corev1.Pod
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: w.Pod.Namespace, Name: w.Pod.Name}, &pod); err != nil {
		return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
	}
	// The plan has taken any Pod that the cache has into account.
	_, cached := s.byUID[string(pod.UID)]
	return cached || kube.WorkerPod(&pod, s.now).Stage == lifecycle.Ended, nil
}
