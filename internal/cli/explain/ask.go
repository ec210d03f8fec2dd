package explain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

const (
	// askTimeout is above the 10 s for which scontrol tries to reach slurmctld.
	askTimeout = 15 * time.Second
	// maxFailedAsks bounds the time that a large workload takes.
	maxFailedAsks = 2
)

var errNoAnswer = commandError{"scontrol", "nothing within " + askTimeout.String()}

// records are Slurm's nodes.
type records struct {
	nodes map[string]slurm.Node
	// names has the nodes' names by their owner's UID, their hostname and their address.
	names map[string]string
}

func newRecords(nodes map[string]slurm.Node) *records {
	r := &records{nodes, map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		for _, key := range []string{lifecycle.OwnerIn(nodes[name].Comment).UID, slurm.ShortName(nodes[name].Hostname), nodes[name].Address} {
			r.names[key] = name
		}
	}
	delete(r.names, "")
	return r
}

// of returns the record that is a Pod's, or else the one that has the name which the Pod would take.
func (r *records) of(pod *corev1.Pod) (v view) {
	wanted := nodeName(pod)
	for _, name := range []string{r.names[string(pod.UID)], wanted, r.names[wanted], r.names[pod.Status.PodIP]} {
		if record, found := r.nodes[name]; found {
			v = view{name: name, record: record, exact: true}
			v.state, v.whyNotOurs = stateOf(record), whyNotOurs(pod, name, record)
			if v.whyNotOurs != "" {
				v.state = api.StateStarting
			}
			return v
		}
	}
	return view{name: wanted, state: api.StateStarting, whyNotOurs: "Slurm has no node " + wanted}
}

// nodeName returns the name that the Pod's slurmd takes, as far as the Pod's spec tells.
func nodeName(pod *corev1.Pod) string {
	if name := slurm.Slurmd.Options(kube.CommandLine(slurmContainer(pod), slurm.Slurmd))["-N"]; slurm.IsNodeName(name) {
		return name
	}
	return kube.ShortHostname(pod)
}

// isOthers reports whether a record belongs to a Pod of another name.
func isOthers(pod *corev1.Pod, record slurm.Node) bool {
	owner := lifecycle.OwnerIn(record.Comment)
	return owner.UID != "" && owner.String() != pod.Namespace+"/"+pod.Name && record.Address != pod.Status.PodIP
}

// whyNotOurs is empty if the record is from the Pod's slurmd.
func whyNotOurs(pod *corev1.Pod, name string, record slurm.Node) string {
	_, notAnIP := netip.ParseAddr(record.Address)
	hasAddress := slices.Contains(pod.Status.PodIPs, corev1.PodIP{IP: record.Address})
	switch {
	case lifecycle.OwnerIn(record.Comment).UID == string(pod.UID), record.Is(slurm.InvalidReg) && hasAddress:
	case isOthers(pod, record):
		return fmt.Sprintf("the name %s belongs to the Pod %s", name, lifecycle.OwnerIn(record.Comment))
	case record.Is(slurm.Dynamic) && notAnIP == nil && !hasAddress && !pod.Spec.HostNetwork:
		return fmt.Sprintf("the record of %s has the address %s, and this Pod has %s; with slurm.manage-node an earlier Pod's record is cleared", name, record.Address, pod.Status.PodIP)
	case record.Version == "" && !record.Is(slurm.InvalidReg):
		return "no slurmd has registered as " + name
	case !record.SlurmdStarted.IsZero() && pod.Status.StartTime != nil && record.SlurmdStarted.Before(pod.Status.StartTime.Time):
		return "the record of " + name + " is from a slurmd that started before this Pod"
	}
	return ""
}

func stateOf(record slurm.Node) api.WorkerState {
	switch {
	case record.Is(slurm.InvalidReg):
		return api.StateInvalid
	case record.Is(slurm.Down), record.Is(slurm.NotResponding) && !record.Is(slurm.Unavailable):
		return api.StateDown
	case record.Is(slurm.Unavailable) && record.IsEmpty():
		return api.StateDrained
	case record.Is(slurm.Unavailable):
		return api.StateDraining
	case record.IsEmpty():
		return api.StateIdle
	}
	return api.StateBusy
}

// ask asks Slurm from inside a worker. A commandError means that Slurm did not answer; any other, that it was not asked.
func (e *Explainer) ask(ctx context.Context, pod *corev1.Pod) (view, error) {
	// One answer does for all of a workload's workers that are fine.
	if e.records != nil && pod.DeletionTimestamp == nil {
		if v := e.records.of(pod); v.state.TakesJobs() {
			return v, nil
		}
	}
	switch {
	case e.Exec == nil:
		return view{}, errors.New("exec is not set up")
	case slurmStatus(pod).State.Running == nil:
		return view{}, errors.New("its Slurm container is not running")
	case len(e.failedAsks) >= maxFailedAsks:
		return view{}, fmt.Errorf("it failed for other workers: %w", e.failedAsks[0])
	}
	ctx, cancel := context.WithTimeoutCause(ctx, askTimeout, errNoAnswer)
	defer cancel()
	commands := &podCommands{exec: e.Exec, pod: pod}
	cluster := scontrol.Cluster(commands.run)
	nodes, err := cluster.Nodes(ctx)
	if err != nil {
		if _, ran := errors.AsType[commandError](err); !ran {
			e.failedAsks = append(e.failedAsks, err)
		}
		return view{}, err
	}
	e.records = newRecords(nodes)
	v := e.records.of(pod)
	if v.whyNotOurs != "" {
		return v, nil
	}
	if v.record.Is(slurm.Unavailable) {
		settings, err := cluster.Settings(ctx)
		if err != nil {
			return view{}, err
		}
		v.slurmUser = settings.SlurmUser
	}
	if v.state == api.StateDraining || pod.DeletionTimestamp != nil {
		jobs, err := cluster.Jobs(ctx)
		jobs = slices.DeleteFunc(jobs, func(job slurm.Job) bool { return !job.Nodes.Contains(v.name) })
		if err != nil {
			return view{}, err
		}
		v.jobs = jobList{count: len(jobs), ids: slurm.JobIDs(jobs), until: slurm.LastEnd(jobs), timeUnknown: commands.withoutEnv}
	}
	return v, nil
}
