package lifecycle

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Cluster is one Slurm cluster and its worker Pods, at one moment.
type Cluster struct {
	Name, Namespace, SlurmUser string
	Now                        time.Time
	Records                    map[string]slurm.Node
	// Jobs are by node.
	Jobs map[string][]slurm.Job
	// Pods and Sets are all of the namespace, also those of other clusters.
	Pods []Pod
	Sets []Set
	// Reservations need to be there only while a Pod has a notice of maintenance, or Slurm has one of slurmgate's.
	Reservations []slurm.Reservation
	// MaxUnhealthy returns how many of some workers may be drained for faults.
	MaxUnhealthy func(workers int) int
	// LastFault, Warned and Shortages are from the last View. They may be lost.
	LastFault map[string]time.Time
	Warned    map[string]bool
	Shortages map[string]Shortage
}

// View is a cluster as its worker controller sees it.
type View struct {
	// Workers are those of the cluster's Pods, and Orphans those of its records whose Pods are gone.
	Workers, Orphans []*Worker
	// Candidates are the Pods of no known cluster. They get a report, and no action until they have one.
	Candidates []*Worker
	Rollouts   []Rollout
	// LastFault has when each sick node last had a fault. Warned has the ids of the jobs that have had their signal; the caller adds to it.
	LastFault map[string]time.Time
	Warned    map[string]bool
	// Shortages are by StatefulSet.
	Shortages map[string]Shortage
}

// Set is a StatefulSet.
type Set struct {
	Name string
	// First is the lowest ordinal.
	First, Replicas int
	// OnDelete is set unless Kubernetes replaces outdated Pods by itself.
	OnDelete bool
	// Revision is that of its template. It is empty while Kubernetes has not worked it out.
	Revision string
	// Budget is how many workers a rollout may take out of service. Zero leaves the rollout to a person.
	Budget int
}

// Survey finds each Pod's record, leaves out the Pods of other clusters, and plans the rollouts and the drains for health.
func Survey(c *Cluster) (v View) {
	index, expected := newIndex(c), expectedPods(c.Sets)
	for _, pod := range c.Pods {
		switch w := index.observe(pod); c.membership(w) {
		case member:
			v.Workers = append(v.Workers, w)
		case candidate:
			v.Candidates = append(v.Candidates, w)
		case stranger:
			if pod.Cluster != (Affiliation{}) {
				// This cluster has no use for a record that names the Pod.
				expected[pod.Name], index.alive[pod.UID] = false, false
			}
		}
	}
	v.LastFault, v.Warned = triage(c, v.Workers), chooseJobsToWarn(v.Workers, c.Warned)
	v.Shortages, v.Rollouts = ration(c, v.Workers), roll(c.Sets, v.Workers, expected)
	v.Orphans = index.orphans(v.Workers, expected)
	return v
}

// index finds records.
type index struct {
	*Cluster
	names []string
	// byOwner has the nodes' names by their owner's UID, and byHost by their name, hostname and address.
	byOwner map[string]string
	byHost  map[string][]string
	// alive has the UIDs of the Pods that have not ended.
	alive map[string]bool
	// reserved has slurmgate's reservations by node.
	reserved map[string][]slurm.Reservation
}

func newIndex(c *Cluster) index {
	x := index{c, slices.Sorted(maps.Keys(c.Records)), map[string]string{}, map[string][]string{}, map[string]bool{}, map[string][]slurm.Reservation{}}
	for _, each := range c.Reservations {
		if node := ReservedNode(each); node != "" {
			x.reserved[node] = append(x.reserved[node], each)
		}
	}
	for _, name := range x.names {
		record := c.Records[name]
		x.byOwner[OwnerIn(record.Comment).UID] = name
		for _, key := range []string{name, slurm.ShortName(record.Hostname), record.Address} {
			x.byHost[key] = append(x.byHost[key], name)
		}
	}
	for _, pod := range c.Pods {
		x.alive[pod.UID] = pod.Stage != Ended
	}
	return x
}

// see observes a Pod with the record of a name, or with none.
func (x index) see(pod Pod, name string) *Worker {
	record := x.Records[name]
	if owner := OwnerIn(record.Comment); owner.Namespace == x.Namespace && !x.alive[owner.UID] {
		pod.Memory.Predecessor = owner.UID
	}
	w := Observe(pod, Sighting{name, record, x.Jobs[name], x.SlurmUser, x.Now})
	w.reservations = x.reserved[name]
	return w
}

// observe finds a Pod's record from outside the Pod.
func (x index) observe(pod Pod) *Worker {
	if pod.Stage == Ended {
		return x.see(pod, "") // Its record is an orphan.
	}
	record, taken := x.Records[pod.Name]
	if owner := OwnerIn(record.Comment); pod.Elastic && record.Is(slurm.Cloud) && (owner.UID == "" || owner.Namespace == x.Namespace && owner.Pod == pod.Name) {
		return x.see(pod, pod.Name)
	}
	if pod.Stage == Gated {
		if taken && pod.Problem == "" {
			pod.Problem = "Slurm has another node named " + pod.Name
		}
		w := x.see(pod, "")
		w.NameTaken = taken
		return w
	}
	if name, owned := x.byOwner[pod.UID]; owned {
		return x.see(pod, name)
	}
	for _, name := range slices.Concat(x.byHost[pod.Hostname], x.byHost[pod.Address]) {
		if w := x.see(pod, name); w.Claim == Registered && w.hasPodsAddress() && !w.isLeftToAgent() {
			return w
		}
	}
	return x.see(pod, "")
}

// hasPodsAddress tells a Pod's record from that of a machine outside Kubernetes, which may have the same name.
func (w *Worker) hasPodsAddress() bool {
	sameHost := slurm.ShortName(w.Record.Hostname) == w.Pod.Hostname
	if w.Record.Is(slurm.Dynamic) {
		return w.Record.Address == w.Pod.Address && (sameHost || w.Pod.HostNetwork)
	}
	return sameHost || w.Name == w.Pod.Hostname
}

// isLeftToAgent is false only for a record whose Comment an admin has replaced, long after the agent claimed it.
func (w *Worker) isLeftToAgent() bool {
	return w.Pod.HasAgent && (w.Owner.UID != "" || !w.Pod.Ready || w.now.Sub(w.Record.SlurmdStarted) <= startTime)
}

// orphans leaves out every record that names no Pod of the namespace, such as that of a bare-metal node.
func (x index) orphans(workers []*Worker, expected map[string]bool) (orphans []*Worker) {
	taken := map[string]bool{}
	for _, w := range workers {
		taken[w.Name] = true
		if w.Pod.Stage != Ended {
			// A worker that has become elastic cannot use the record that it had.
			expected[w.Pod.Name] = !w.NameTaken
		}
	}
	// A slurmd that has registered may have jobs before its Pod has claimed the record. The kubelet may not even have reported that it runs.
	for _, pod := range x.Pods {
		if _, claimed := x.byOwner[pod.UID]; claimed || !x.alive[pod.UID] {
			continue
		}
		for _, name := range slices.Concat(x.byHost[pod.Hostname], x.byHost[pod.Address]) {
			taken[name] = taken[name] || x.Records[name].SlurmdStarted.Compare(pod.Created) >= 0
		}
	}
	for _, name := range x.names {
		owner := OwnerIn(x.Records[name].Comment)
		if owner.UID == "" || owner.Namespace != x.Namespace || x.alive[owner.UID] || taken[name] {
			continue
		}
		w := x.see(Pod{Namespace: owner.Namespace, Name: owner.Pod, UID: owner.UID, Machine: owner.Machine, Stage: Ended}, name)
		w.Expected = expected[owner.Pod]
		orphans = append(orphans, w)
	}
	return orphans
}

// expectedPods returns the names of the Pods that the StatefulSets have, or will make.
func expectedPods(sets []Set) map[string]bool {
	names := map[string]bool{}
	for _, set := range sets {
		for n := range min(set.Replicas, slurm.MaxNodes) {
			names[fmt.Sprint(set.Name, "-", set.First+n)] = true
		}
	}
	return names
}
