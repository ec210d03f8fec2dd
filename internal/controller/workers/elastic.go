package workers

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// elasticPlan has the elastic workers that a pass acts on. Slurm's power saving decides which are awake, and the Pods follow.
type elasticPlan struct {
	// declare get a new record. wake lose their gate. sleep are deleted, for their StatefulSet to make a Pod that sleeps.
	declare, wake, sleep []*worker
	// powerDown have a record that is up, from a Pod that has gone.
	powerDown []*worker
	// idle names the sleeping nodes whose drain is over, and unresponsive those that an admin has resumed.
	idle, unresponsive []string
}

// elasticContainer is nil unless the Pod was injected as elastic.
func elasticContainer(pod *corev1.Pod) *corev1.Container {
	for i := range pod.Spec.Containers {
		if slices.ContainsFunc(pod.Spec.Containers[i].Env, func(v corev1.EnvVar) bool { return v.Name == api.ElasticVariable }) {
			return &pod.Spec.Containers[i]
		}
	}
	return nil
}

func isAsleep(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: api.SleepGate})
}

func setOf(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.Name
	}
	return ""
}

// isCloudRecordOf reports whether a cloud node is an elastic Pod's, or that of an earlier one of its name. slurm.conf may have declared it.
func (s *snapshot) isCloudRecordOf(pod *corev1.Pod) bool {
	record := s.records[pod.Name]
	owner := record.Owner()
	return elasticContainer(pod) != nil && record.Is(slurm.Cloud) && (owner.UID == "" || owner.Namespace == s.namespace && owner.Pod == pod.Name)
}

// isDormant reports whether an elastic worker has no slurmd that Slurm knows of: it sleeps, wakes, or goes to sleep.
func (w *worker) isDormant() bool {
	return elasticContainer(w.pod) != nil && (isAsleep(w.pod) || w.record.Is(slurm.Unpowered))
}

// runsJobs leaves out the jobs that wait for their nodes to boot.
func (w *worker) runsJobs() bool {
	return slices.ContainsFunc(w.jobs, func(job slurm.Job) bool { return job.State != slurm.JobConfiguring })
}

func (w *worker) shape(s *snapshot) slurm.Shape {
	container := elasticContainer(w.pod)
	shape := gres.Declare(w.pod, container, strings.Join(container.Args, " "), s.partitionFeatures)
	shape.Features = append(shape.Features, api.ElasticFeature, api.ElasticFeature+"-"+setOf(w.pod))
	return shape
}

// planDormant takes a dormant worker one step towards what Slurm wants of it.
func (p *plan) planDormant(s *snapshot, w *worker, set *appsv1.StatefulSet) {
	record, holder := w.record, w.record.Holder(s.SlurmUser)
	held := holder == slurm.Admin || holder == slurm.SlurmForMachine
	p.needsJobs = p.needsJobs || w.isBusy() || !isAsleep(w.pod)
	switch {
	case !isAsleep(w.pod):
		// Slurm ignores a slurmd that started before it asked for one, so a Pod serves only one power-up.
		stale := record.Is(slurm.PoweringUp) && w.hasRegistered()
		if !w.runsJobs() && (stale || !record.Is(slurm.PoweringUp) && !w.isBusy()) {
			p.sleep = append(p.sleep, w)
		}
	case record.Is(slurm.PoweringUp):
		p.wake = append(p.wake, w)
	case w.name != "" && !record.Is(slurm.Unpowered|slurm.PowerDown) && !held:
		// Slurm 26.05 lifts the drain of a node that it is asked to power down, so a held one is left to SuspendTime.
		p.powerDown = append(p.powerDown, w)
	case w.isBusy() || record.Is(slurm.PowerDown):
	case set != nil && set.Status.ObservedGeneration == set.Generation && w.pod.Labels[appsv1.StatefulSetRevisionLabel] != set.Status.UpdateRevision:
		p.replace = append(p.replace, w)
	case w.name == "":
		if _, taken := s.records[w.pod.Name]; !taken {
			p.declare = append(p.declare, w)
		}
	case held || record.Is(slurm.InvalidReg):
		// A new record, or a resume, would lift the hold. Slurm forgets an invalid slurmd by itself.
	case holder != slurm.Nobody || record.Is(slurm.PoweringDown):
		if holder != slurm.Nobody {
			p.idle = append(p.idle, w.name)
		}
		// The old Pod has gone, so there is no need to wait for SuspendTimeout.
		if record.Is(slurm.PoweringDown) {
			p.resume = append(p.resume, w.name)
		}
	case record.Is(slurm.Dynamic) && !record.Is(slurm.Reserved) && record.Owner().Shape != w.shape(s).Digest():
		p.declare = append(p.declare, w)
	case record.Is(slurm.NotResponding):
		p.unresponsive = append(p.unresponsive, w.name)
	}
}

// hasRegistered reports whether the Pod's slurmd was seen up.
func (w *worker) hasRegistered() bool {
	state := stateOf(w.pod)
	return conditionOf(w.pod).Type != "" && state != api.StateAsleep && state != api.StateStarting && mayRunSlurmd(w.pod)
}

// dormantState is starting from when Slurm wants the worker until its slurmd has registered.
func (w *worker) dormantState() api.WorkerState {
	switch holder := w.record.Cause(); {
	case w.record.Is(slurm.PoweringUp) && w.hasRegistered():
		return stateOf(w.pod) // It is what tells the Pod from one that is waking.
	case w.record.Is(slurm.PoweringUp) || w.isBusy():
		return api.StateStarting
	case isAsleep(w.pod) && w.record.Is(slurm.Drain|slurm.Fail) && holder == "":
		return api.StateDrained
	}
	return api.StateAsleep
}

// problem says why Slurm cannot use an elastic worker; empty if it can.
func (w *worker) problem(s *snapshot) string {
	_, taken := s.records[w.pod.Name]
	switch refusal := s.refusals[setOf(w.pod)]; {
	case elasticContainer(w.pod) == nil:
	case len(s.lacks) > 0:
		return "slurm.conf lacks " + strings.Join(s.lacks, ", ")
	case w.name == "" && taken && isAsleep(w.pod):
		return "Slurm has another node named " + w.pod.Name
	case w.name == "":
		return refusal.message
	}
	return ""
}
