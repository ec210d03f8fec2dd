package workers

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// batch bounds the nodes in one command, and the single commands of each kind in one pass, so that a cordon never waits long for the next.
const batch = 100

func (r *reconciler) changeDrains(ctx context.Context, p plan) (err error) {
	for cause, names := range p.drain {
		drain := func(ctx context.Context, list string) error {
			return r.Slurm.Set(ctx, list, slurm.Drain, string(cause))
		}
		err = errors.Join(err, r.inBatches(ctx, actionDrain, drain, names))
	}
	return errors.Join(err, r.inBatches(ctx, actionResume, r.Slurm.SetIdle, p.idle), r.inBatches(ctx, actionResume, r.Slurm.Resume, p.resume))
}

// inBatches gives a command the nodes as lists, and goes on after one that fails.
func (r *reconciler) inBatches(ctx context.Context, a action, command func(ctx context.Context, list string) error, all []string) (err error) {
	for names := range slices.Chunk(all, batch) {
		err = errors.Join(err, r.done(a, command(ctx, strings.Join(names, ",")), names...))
	}
	return err
}

// done counts and logs an action on some nodes, and returns its error.
func (r *reconciler) done(a action, err error, names ...string) error {
	r.metrics.count(a, len(names), err)
	if err == nil {
		r.Log.Info(string(a), "nodes", names)
	}
	return err
}

func (r *reconciler) writeOwners(ctx context.Context, comments map[string]string) (err error) {
	names := slices.Sorted(maps.Keys(comments))
	for _, name := range names[:min(len(names), batch)] {
		err = errors.Join(err, r.Slurm.SetComment(ctx, name, comments[name]))
	}
	return err
}

func (r *reconciler) replacePods(ctx context.Context, workers []*worker) (all error) {
	for _, w := range workers[:min(len(workers), batch)] {
		err := r.client.Delete(ctx, w.pod, client.Preconditions{UID: &w.pod.UID})
		if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
			continue // The cache is behind.
		}
		if r.done(actionReplace, err, w.pod.Name) == nil {
			r.events.Eventf(w.pod, nil, corev1.EventTypeNormal, "Updating", "Delete", "The Pod is outdated and has no job, so it is deleted")
		}
		all = errors.Join(all, err)
	}
	return all
}

func (r *reconciler) cleanUp(ctx context.Context, orphans []orphan) error {
	needed, err := r.neededRecords(ctx, orphans)
	if err != nil {
		return err
	}
	orphans = slices.DeleteFunc(orphans, func(o orphan) bool { return o.remove && needed(o.name) })
	for _, o := range orphans[:min(len(orphans), batch)] {
		err = errors.Join(err, r.cleanUpRecord(ctx, o))
	}
	return err
}

// neededRecords tells the records that must stay for now. A job that names a deleted node dies
// at the next reconfigure, and Slurm 22.05 can crash if a job of that node is still completing.
func (r *reconciler) neededRecords(ctx context.Context, orphans []orphan) (func(name string) bool, error) {
	named, completing := map[string]bool{}, false
	needed := func(name string) bool { return completing || named[name] }
	if !slices.ContainsFunc(orphans, func(o orphan) bool { return o.remove }) {
		return needed, nil
	}
	pending, pendingErr := r.Slurm.PendingJobs(ctx)
	running, runningErr := r.Slurm.Jobs(ctx)
	for _, job := range slices.Concat(pending, running) {
		completing = completing || job.State == slurm.JobCompleting && job.Nodes.Len() == 0
		for name := range job.Named.All() {
			named[name] = true
		}
	}
	return needed, errors.Join(pendingErr, runningErr)
}

// cleanUpRecord reads the Pod and the record again: the cache may be behind, and a new Pod may have the name by now.
func (r *reconciler) cleanUpRecord(ctx context.Context, o orphan) error {
	var pod corev1.Pod
	err := r.live.Get(ctx, client.ObjectKey{Namespace: o.owner.Namespace, Name: o.owner.Pod}, &pod)
	if client.IgnoreNotFound(err) != nil || err == nil && !hasEnded(&pod) && (o.remove && !isAsleep(&pod) || string(pod.UID) == o.owner.UID) {
		return err
	}
	record, err := r.Slurm.Node(ctx, o.name)
	switch holder := record.Holder(r.settings.SlurmUser); {
	case err != nil || record.Owner() != o.owner:
		return err
	case holder == slurm.Nobody:
		return r.done(actionDrain, r.Slurm.Set(ctx, o.name, slurm.Drain, string(slurm.PodGone)), o.name)
	case o.remove && holder != slurm.Admin && record.IsEmpty():
		return r.done(actionRemove, r.Slurm.Delete(ctx, o.name), o.name)
	}
	return nil
}

// reportRollouts gives a StatefulSet an Event as its rollout halts, and as it goes on.
func (r *reconciler) reportRollouts(rollouts []rollout) {
	halted := map[types.UID]string{}
	for _, each := range rollouts {
		halted[each.set.UID] = each.halted
		switch {
		case each.halted == r.halted[each.set.UID]:
		case each.halted != "":
			r.events.Eventf(each.set, nil, corev1.EventTypeWarning, "RolloutHalted", "Update", "%d Pods stay outdated, because %.500s", each.outdated, each.halted)
		default:
			r.events.Eventf(each.set, nil, corev1.EventTypeNormal, "RolloutResumed", "Update", "No new Pod fails any more")
		}
	}
	r.halted = halted
}
