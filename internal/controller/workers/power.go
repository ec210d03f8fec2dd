package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

const (
	// recheckAfter is how often slurm.conf is looked at while there are elastic workers, and a refused declaration is tried again.
	recheckAfter = 10 * time.Second
	// trustFor is for how long slurmctld is not asked again once it has all that power saving needs.
	trustFor = 5 * time.Minute
)

// powerSaving is what is known of Slurm's readiness for elastic workers. It may be lost.
type powerSaving struct {
	// read is when slurm.conf was read, and asked when slurmctld was.
	read, asked time.Time
	// These are keepAvailable's: slurmctld's boot time, when that was asked for, and when it last acted.
	boot, bootAsked, repaired time.Time
	// lacks are the lines that slurm.conf must gain.
	lacks             []string
	partitionFeatures map[labels.Key]string
	// refusals are by StatefulSet.
	refusals map[string]refusal
}

// refusal is why Slurm would not declare a node.
type refusal struct {
	message string
	at      time.Time
}

// readPowerSaving adds to the snapshot what only elastic workers need.
func (r *reconciler) readPowerSaving(ctx context.Context, s *snapshot) error {
	hasElastic := slices.ContainsFunc(s.pods, func(pod corev1.Pod) bool { return elasticContainer(&pod) != nil })
	if hasElastic && s.now.Sub(r.power.read) >= recheckAfter {
		if len(r.power.lacks) > 0 || s.now.Sub(r.power.asked) >= trustFor {
			lacks, err := r.Slurm.LacksForPowerSaving(ctx)
			if err != nil {
				return err
			}
			r.power.asked, r.power.lacks = s.now, lacks
		}
		r.power.read = s.now
		if features, ok := readPartitionFeatures(); ok {
			r.power.partitionFeatures = features
		}
	}
	s.powerSaving = r.power
	return nil
}

// readPartitionFeatures returns the labels of those partitions that take the nodes of one feature and no others.
func readPartitionFeatures() (map[labels.Key]string, bool) {
	config := conf.ParseForLabels(cmp.Or(os.Getenv("SLURM_CONF"), "/etc/slurm/slurm.conf"), conf.OpenFile)
	layout, err := config.Layout()
	features := map[labels.Key]string{}
	for _, p := range layout.Partitions {
		if !p.All && len(p.Features) == 1 && len(p.Members) == 0 {
			features[labels.Partition("", p.Name)], features[labels.Partition(layout.Cluster, p.Name)] = p.Features[0], p.Features[0]
		}
	}
	return features, err == nil && len(config.Errors) == 0
}

func (r *reconciler) followPowerSaving(ctx context.Context, s *snapshot, p elasticPlan) (err error) {
	err = r.keepAvailable(ctx, s, p.unresponsive)
	for _, step := range []struct {
		workers []*worker
		do      func(context.Context, *snapshot, *worker) error
	}{{p.wake, r.wake}, {p.sleep, r.sleep}, {p.powerDown, r.powerDown}, {p.declare, r.declare}} {
		for _, w := range step.workers[:min(len(step.workers), batch)] {
			err = errors.Join(err, step.do(ctx, s, w))
		}
	}
	return err
}

// keepAvailable sets sleeping nodes idle after each restart of slurmctld, which would never wake them while they are marked as not responding.
func (r *reconciler) keepAvailable(ctx context.Context, s *snapshot, names []string) error {
	if len(names) == 0 || s.now.Sub(r.power.bootAsked) < recheckAfter {
		return nil
	}
	r.power.bootAsked = s.now
	boot, err := r.Slurm.BootTime(ctx)
	// A reconfigure before Slurm 23.11 leaves no sign, so this is also repeated now and then.
	if err != nil || boot.Equal(r.power.boot) && s.now.Sub(r.power.repaired) < trustFor {
		return err
	}
	if err = r.inBatches(ctx, actionResume, r.Slurm.SetIdle, names); err == nil {
		r.power.boot, r.power.repaired = boot, s.now
	}
	return err
}

// wake takes our gate off the Pod, and leaves any other.
func (r *reconciler) wake(ctx context.Context, s *snapshot, w *worker) error {
	if _, woken := r.waking[w.pod.UID]; woken {
		return nil // The cache is behind.
	}
	patch := fmt.Sprintf(`{"metadata":{"uid":%q},"spec":{"schedulingGates":[{"$patch":"delete","name":%q}]}}`, w.pod.UID, api.SleepGate)
	target := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: w.pod.Namespace, Name: w.pod.Name}}
	err := r.client.Patch(ctx, target, client.RawPatch(types.StrategicMergePatchType, []byte(patch)))
	if apierrors.IsNotFound(err) || isOtherPod(err) {
		return nil
	}
	if r.done(actionWake, err, w.pod.Name) == nil {
		r.waking[w.pod.UID] = s.now
		r.events.Eventf(w.pod, nil, corev1.EventTypeNormal, "Waking", "Wake", "Slurm powers %s up, for job %s", w.name, cmp.Or(strings.Join(slurm.JobIDs(w.jobs), ", "), "none"))
	}
	return err
}

// sleep deletes the Pod of a node that Slurm has powered down, and says why if it never came up.
func (r *reconciler) sleep(ctx context.Context, s *snapshot, w *worker) error {
	var whole corev1.Pod
	err := r.live.Get(ctx, client.ObjectKeyFromObject(w.pod), &whole)
	if err != nil || whole.UID != w.pod.UID || whole.DeletionTimestamp != nil {
		return client.IgnoreNotFound(err)
	}
	if err := r.done(actionSleep, r.client.Delete(ctx, w.pod, client.Preconditions{UID: &w.pod.UID}), w.pod.Name); err != nil {
		return client.IgnoreNotFound(err)
	}
	if !w.record.FailedToResume() {
		return nil
	}
	r.metrics.wakeups.WithLabelValues(setOf(w.pod), "failure").Inc()
	const message = "%s did not register within Slurm's ResumeTimeout, so its jobs were requeued or ended, and it sleeps again: %.700s"
	r.events.Eventf(w.pod, nil, corev1.EventTypeWarning, api.WakeFailed, "Sleep", message, w.name, whyNotUp(&whole))
	// kubectl describe shows the new Pod no Event of the old one.
	if i := slices.IndexFunc(s.sets, func(set appsv1.StatefulSet) bool { return set.Name == setOf(w.pod) }); i >= 0 {
		r.events.Eventf(&s.sets[i], w.pod, corev1.EventTypeWarning, api.WakeFailed, "Sleep", message, w.name, whyNotUp(&whole))
	}
	return nil
}

// whyNotUp returns the scheduler's reason, or else the kubelet's.
func whyNotUp(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return c.Message
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch {
		case c.State.Waiting != nil:
			return strings.TrimSpace(fmt.Sprintf("the container %s waits: %s %s", c.Name, c.State.Waiting.Reason, c.State.Waiting.Message))
		case c.State.Terminated != nil && c.State.Terminated.ExitCode != 0:
			return fmt.Sprintf("the container %s ended with exit code %d", c.Name, c.State.Terminated.ExitCode)
		case c.Name == api.GateName && c.State.Running != nil:
			return "its gate was still waiting"
		}
	}
	return "its containers ran; check that slurmd has -b, and the same key as slurmctld"
}

// powerDown reads the Pod again: it would end the jobs of one that the cache does not yet show awake.
func (r *reconciler) powerDown(ctx context.Context, _ *snapshot, w *worker) error {
	var pod corev1.Pod
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(w.pod), &pod); err != nil || !isAsleep(&pod) {
		return client.IgnoreNotFound(err)
	}
	return r.done(actionPowerDown, r.Slurm.PowerDown(ctx, w.name), w.name)
}

// declare replaces the worker's record. Slurm refuses to delete one that has got a job meanwhile.
func (r *reconciler) declare(ctx context.Context, s *snapshot, w *worker) error {
	name, set, shape := w.pod.Name, setOf(w.pod), w.shape(s)
	if s.now.Sub(r.power.refusals[set].at) < recheckAfter {
		return nil
	}
	if w.name != "" {
		if err := r.Slurm.Delete(ctx, name); err != nil {
			return err
		}
	}
	err := r.Slurm.Declare(ctx, name, shape)
	// Slurm takes a type only if slurmctld's own gres.conf has it.
	if untyped := shape.Untyped(); err != nil && untyped.Gres != shape.Gres {
		err = r.Slurm.Declare(ctx, name, untyped)
	}
	if r.done(actionDeclare, err, name) != nil {
		message := "Slurm refuses its node (" + err.Error() + "); MaxNodeCount must have room for it"
		if shape.Gres != "" {
			message += fmt.Sprintf(", and gres.conf needs a line like NodeName=%s-[0-99] Name=gpu File=/dev/nvidia[0-%d]", set, max(7, shape.GPUs()-1))
		}
		r.power.refusals[set] = refusal{message, s.now}
		return err
	}
	delete(r.power.refusals, set)
	if err := r.makeShareable(ctx, name); err != nil {
		return err
	}
	return r.Slurm.SetComment(ctx, name, w.record.CommentWith(slurm.Owner{Namespace: w.pod.Namespace, Pod: name, UID: string(w.pod.UID), Shape: shape.Digest()}))
}

// makeShareable sets a new node down, and idle again. Until it has been down, Slurm 24.11 starts only exclusive jobs there.
func (r *reconciler) makeShareable(ctx context.Context, name string) error {
	if err := r.Slurm.Set(ctx, name, slurm.Drain, string(slurm.NodeDeclared)); err != nil {
		return err
	}
	// A job may have come before the drain.
	record, err := r.Slurm.Node(ctx, name)
	if err != nil || !record.IsEmpty() {
		return errors.Join(err, r.Slurm.Resume(ctx, name))
	}
	return errors.Join(r.Slurm.Set(ctx, name, slurm.Down, string(slurm.NodeDeclared)), r.Slurm.SetIdle(ctx, name))
}

// timeWakeups counts the workers that have registered since they were woken, and forgets those that have gone.
func (r *reconciler) timeWakeups(s *snapshot, workers []*worker) {
	waking := map[types.UID]time.Time{}
	for _, w := range workers {
		switch since, woken := r.waking[w.pod.UID]; {
		case !woken:
		case w.isDormant():
			waking[w.pod.UID] = since
		default:
			r.metrics.wakeups.WithLabelValues(setOf(w.pod), "success").Inc()
			r.metrics.wakeupTime.Observe(s.now.Sub(since).Seconds())
		}
	}
	r.waking = waking
}
