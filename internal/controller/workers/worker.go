package workers

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// snapshot is Slurm and Kubernetes at one moment.
type snapshot struct {
	scontrol.Settings
	powerSaving
	namespace string
	now       time.Time
	records   map[string]slurm.Node
	// jobs are by node. They are read only while they matter, and are nil otherwise.
	jobs map[string][]slurm.Job
	pods []corev1.Pod
	sets []appsv1.StatefulSet
	// leaving has every Node, and whether it is cordoned or about to be removed. It is nil while Nodes cannot be read.
	leaving map[string]bool
}

// worker is a Pod with its record.
type worker struct {
	pod *corev1.Pod
	// name is the node's in Slurm. It is empty, and the record zero, until the Pod's slurmd has registered.
	name   string
	record slurm.Node
	jobs   []slurm.Job
}

// workers pairs the Pods with their records, and leaves out the Pods of other Slurm clusters.
func (s *snapshot) workers() (all []*worker) {
	byOwner, byHost := map[string]string{}, map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(s.records)) {
		record := s.records[name]
		byOwner[record.Owner().UID] = name
		for _, key := range []string{name, slurm.ShortName(record.Hostname), record.Address} {
			byHost[key] = append(byHost[key], name)
		}
	}
	live := s.liveUIDs()
	for i := range s.pods {
		pod := &s.pods[i]
		name, owned := byOwner[string(pod.UID)]
		switch {
		case s.isCloudRecordOf(pod):
			name = pod.Name
		case isAsleep(pod):
			name = ""
		case !owned:
			candidates := slices.Concat(byHost[kube.ShortHostname(pod)], byHost[pod.Status.PodIP])
			if i := slices.IndexFunc(candidates, func(name string) bool {
				owner := s.records[name].Owner()
				return (owner.UID == "" || owner.Namespace == s.namespace && !live[owner.UID]) && s.isRecordOf(pod, name)
			}); i >= 0 {
				name = candidates[i]
			}
		}
		if cluster := reportOf(pod).Cluster; name != "" || cluster == "" || cluster == s.ClusterName {
			all = append(all, &worker{pod, name, s.records[name], s.jobs[name]})
		}
	}
	return all
}

func (s *snapshot) liveUIDs() map[string]bool {
	live := map[string]bool{}
	for i := range s.pods {
		live[string(s.pods[i].UID)] = !hasEnded(&s.pods[i])
	}
	return live
}

// isRecordOf recognises the record of a Pod that has no agent to claim it, or whose Comment an admin has replaced.
// A machine outside Kubernetes may have a Pod's name, so a dynamic node must have its address too.
func (s *snapshot) isRecordOf(pod *corev1.Pod, name string) bool {
	host, record := kube.ShortHostname(pod), s.records[name]
	// Until then the agent may be putting an admin's drain back, which a drain from here would overwrite.
	agentIsDone := reportOf(pod).Node == name || kube.IsReady(pod) && s.now.Sub(record.SlurmdStarted) > startTime
	switch {
	case !mayRunSlurmd(pod) || pod.Status.StartTime == nil || record.SlurmdStarted.Before(pod.Status.StartTime.Time):
		return false
	case hasAgent(pod) && (record.Owner().UID != "" || !agentIsDone):
		return false
	case record.Is(slurm.Dynamic):
		return record.Address == pod.Status.PodIP && (slurm.ShortName(record.Hostname) == host || pod.Spec.HostNetwork)
	}
	return name == host || slurm.ShortName(record.Hostname) == host
}

// reportOf is zero for a Pod that has had none.
func reportOf(pod *corev1.Pod) (report api.WorkerReport) {
	_ = json.Unmarshal([]byte(pod.Annotations[api.ReportAnnotation]), &report) // What is no report is replaced.
	return report
}

// isBusy is true unless the worker is known to have no job.
func (w *worker) isBusy() bool { return w.name != "" && (!w.record.IsEmpty() || len(w.jobs) > 0) }

// isSilent reports whether Slurm has given up on the worker's slurmd.
func (w *worker) isSilent() bool { return w.record.Is(slurm.Down) && w.record.Is(slurm.NotResponding) }

func (w *worker) isTerminating() bool { return w.pod.DeletionTimestamp != nil || hasEnded(w.pod) }

func (w *worker) state() api.WorkerState {
	switch r := w.record; {
	case w.isDormant():
		return w.dormantState()
	case w.name == "" && w.isTerminating():
		return api.StateDown
	case w.name == "":
		return api.StateStarting
	case r.Is(slurm.InvalidReg):
		return api.StateInvalid
	case r.Is(slurm.Down):
		return api.StateDown
	case r.Is(slurm.Unavailable) && w.isBusy():
		return api.StateDraining
	case r.Is(slurm.Unavailable):
		return api.StateDrained
	case w.isBusy():
		return api.StateBusy
	}
	return api.StateIdle
}
