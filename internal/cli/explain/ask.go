package explain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

const (
	// askTimeout is above the 10 s for which Slurm's commands try to reach slurmctld.
	askTimeout = 15 * time.Second
	// maxFailedAsks bounds the time that a large workload takes.
	maxFailedAsks = 2
)

// ask has questions put to Slurm from inside a Pod. A commandError means that Slurm did not answer; any other error, that it was not asked.
func (e *Explainer) ask(ctx context.Context, pod *corev1.Pod, questions func(context.Context, scontrol.Cluster) error) error {
	switch {
	case e.Exec == nil:
		return errors.New("exec is not set up")
	case len(e.failedAsks) >= maxFailedAsks:
		return fmt.Errorf("it failed for other Pods: %w", e.failedAsks[0])
	}
	ctx, cancel := context.WithTimeoutCause(ctx, askTimeout, errNoAnswer)
	defer cancel()
	err := questions(ctx, (&podCommands{exec: e.Exec, pod: pod}).run)
	if _, ran := errors.AsType[commandError](err); err != nil && !ran {
		e.failedAsks = append(e.failedAsks, err)
	}
	return err
}

// survey returns what a worker controller would report on a Pod, but for the jobs: squeue would load
// the whole queue, at 2 KiB for each job, and the worker would pay for that out of its jobs' memory.
func (e *Explainer) survey(ctx context.Context, pod *corev1.Pod) (status.Worker, error) {
	// One answer does for all of a workload's workers that are fine.
	if w := e.surveyed[string(pod.UID)]; w != nil && w.Phase == lifecycle.Serving {
		return status.Observed(pod, w), nil
	}
	cluster := &lifecycle.Cluster{Namespace: pod.Namespace, Now: time.Now()}
	err := e.ask(ctx, pod, func(ctx context.Context, slurm scontrol.Cluster) error {
		settings, err := slurm.Settings(ctx)
		if err == nil {
			cluster.Name, cluster.SlurmUser = settings.ClusterName, settings.SlurmUser
			cluster.Records, err = slurm.Nodes(ctx)
		}
		return err
	})
	if err != nil {
		return status.Worker{}, err
	}
	// The other Pods tell whether the owner of a record is alive.
	others := slices.DeleteFunc(slices.Clone(e.neighbours(ctx).all), func(other *corev1.Pod) bool { return other.UID == pod.UID || !isWorker(other) })
	for _, other := range others {
		cluster.Pods = append(cluster.Pods, kube.WorkerPod(other, cluster.Now))
	}
	asked := kube.WorkerPod(pod, cluster.Now)
	asked.Cluster.Configured = cluster.Name
	cluster.Pods = append(cluster.Pods, asked)
	e.surveyed = map[string]*lifecycle.Worker{}
	for _, w := range lifecycle.Survey(cluster).Workers {
		e.surveyed[w.Pod.UID] = w
	}
	return status.Observed(pod, e.surveyed[asked.UID]), nil
}
