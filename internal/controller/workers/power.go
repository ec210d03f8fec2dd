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

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/record"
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
	// carried has the Comments of the records that are deleted to be declared again, by name.
	carried map[string]string
}

// refusal is why Slurm would not declare a node.
type refusal struct {
	message string
	at      time.Time
}

// readPowerSaving reads what only elastic workers need.
func (r *reconciler) readPowerSaving(ctx context.Context, s *snapshot) error {
	hasElastic := slices.ContainsFunc(s.pods, func(pod corev1.Pod) bool { return kube.HasVariable(kube.SlurmContainer(&pod), api.ElasticVariable) })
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

// shapeOf returns what an elastic worker's node is declared with.
func (r *reconciler) shapeOf(pod *corev1.Pod) slurm.Shape {
	container := kube.SlurmContainer(pod)
	shape := gres.Declare(pod, container, strings.Join(container.Args, " "), r.power.partitionFeatures)
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		shape.Features = append(shape.Features, api.ElasticFeature, api.ElasticFeature+"-"+owner.Name)
	}
	return shape
}

// problem says why Slurm cannot use an elastic worker. It is empty if Slurm can.
func (p *powerSaving) problem(pod lifecycle.Pod, records map[string]slurm.Node) string {
	if len(p.lacks) > 0 {
		return "slurm.conf lacks " + strings.Join(p.lacks, ", ")
	} else if _, declared := records[pod.Name]; !declared {
		return p.refusals[pod.Set].message
	}
	return ""
}

// keepAvailable sets sleeping nodes idle after each restart of slurmctld, which would never wake them while they are marked as not responding.
func (r *reconciler) keepAvailable(ctx context.Context, s *snapshot, workers []*lifecycle.Worker) error {
	if s.now.Sub(r.power.bootAsked) < recheckAfter {
		return nil
	}
	r.power.bootAsked = s.now
	boot, err := r.Slurm.BootTime(ctx)
	// A reconfigure before Slurm 23.11 leaves no sign, so this is also repeated now and then.
	if err != nil || boot.Equal(r.power.boot) && s.now.Sub(r.power.repaired) < trustFor {
		return err
	}
	if err = r.inBatches(ctx, lifecycle.KeepAvailable, workers); err == nil {
		r.power.boot, r.power.repaired = boot, s.now
	}
	return err
}

// wake takes our gate off the Pod, and leaves any other.
func (r *reconciler) wake(ctx context.Context, s *snapshot, w *lifecycle.Worker) error {
	pod := s.pod(w)
	if _, woken := r.waking[w.Pod.UID]; woken {
		return nil // The cache is behind.
	}
	var affinity string
	if required := r.avoidSickNodes(s, w); required != nil {
		affinity = `"affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":` + encode(required) + `}},`
	}
	patch := fmt.Sprintf(`{"metadata":{"uid":%q},"spec":{%s"schedulingGates":[{"$patch":"delete","name":%q}]}}`, pod.UID, affinity, api.SleepGate)
	target := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	err := r.client.Patch(ctx, target, client.RawPatch(types.StrategicMergePatchType, []byte(patch)))
	if apierrors.IsNotFound(err) || isOtherPod(err) {
		return nil
	}
	if r.done(lifecycle.Wake, err, pod.Name) == nil {
		r.waking[w.Pod.UID] = s.now
		r.events.Eventf(pod, nil, corev1.EventTypeNormal, "Waking", "Wake", "Slurm powers %s up, for job %s", w.Name, cmp.Or(strings.Join(slurm.JobIDs(w.Jobs), ", "), "none"))
	}
	return err
}

// sleep deletes the Pod of a node that Slurm has powered down, and says why if it never came up.
func (r *reconciler) sleep(ctx context.Context, s *snapshot, w *lifecycle.Worker) error {
	pod := s.pod(w)
	var whole corev1.Pod
	err := r.live.Get(ctx, client.ObjectKeyFromObject(pod), &whole)
	if err != nil || whole.UID != pod.UID || whole.DeletionTimestamp != nil {
		return client.IgnoreNotFound(err)
	}
	if err := r.done(lifecycle.Sleep, r.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}), pod.Name); err != nil || !w.MissedWakeUp() {
		return client.IgnoreNotFound(err)
	}
	r.metrics.wakeups.WithLabelValues(w.Pod.Set, "failure").Inc()
	const message = "%s did not register within Slurm's ResumeTimeout, so its jobs were requeued or ended, and it sleeps again: %.700s"
	r.events.Eventf(pod, nil, corev1.EventTypeWarning, api.WakeFailed, "Sleep", message, w.Name, whyNotUp(&whole))
	// kubectl describe shows the new Pod no Event of the old one.
	if set := s.set(w.Pod.Set); set != nil {
		r.events.Eventf(set, pod, corev1.EventTypeWarning, api.WakeFailed, "Sleep", message, w.Name, whyNotUp(&whole))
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

// declare remembers a refusal for the whole StatefulSet, whose other nodes Slurm would refuse too.
func (r *reconciler) declare(ctx context.Context, s *snapshot, w *lifecycle.Worker) error {
	name, set, shape := w.Pod.Name, w.Pod.Set, r.shapeOf(s.pod(w))
	if w.Pod.Shape == "" || s.now.Sub(r.power.refusals[set].at) < recheckAfter {
		return nil
	}
	err := r.tryGPUs(ctx, name, shape)
	if untyped := shape.Untyped(); errors.Is(err, record.ErrRefused) && untyped.Gres != shape.Gres {
		shape, err = untyped, r.tryGPUs(ctx, name, untyped)
	}
	if err == nil {
		err = r.writer().Declare(ctx, w, shape, r.power.carried[name])
	}
	if errors.Is(r.done(lifecycle.Declare, err, name), record.ErrRefused) {
		message := err.Error() + "; MaxNodeCount must have room for it"
		if shape.Gres != "" {
			message += fmt.Sprintf(", and gres.conf needs a line like NodeName=%s-[0-99] Name=gpu File=/dev/nvidia[0-%d]", set, max(7, shape.GPUs()-1))
		}
		r.power.refusals[set] = refusal{message, s.now}
	} else if err == nil {
		delete(r.power.refusals, set)
		delete(r.power.carried, name)
	}
	return err
}

// timeWakeups counts the workers that have registered since they were woken, and forgets those that have gone.
func (r *reconciler) timeWakeups(s *snapshot, workers []*lifecycle.Worker) {
	waking := map[string]time.Time{}
	for _, w := range workers {
		switch since, woken := r.waking[w.Pod.UID]; {
		case !woken:
		case w.IsDormant():
			waking[w.Pod.UID] = since
		default:
			r.metrics.wakeups.WithLabelValues(w.Pod.Set, "success").Inc()
			r.metrics.wakeupTime.Observe(s.now.Sub(since).Seconds())
		}
	}
	r.waking = waking
}
