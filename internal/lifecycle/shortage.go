package lifecycle

import (
	"maps"
	"slices"
	"time"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

const (
	// A pool that cannot grow is tried again after a pause, which doubles each time. These are Cluster Autoscaler's own limits.
	// The later pauses are long enough for it to remove the machines that a job of several nodes did get.
	firstPause, longestPause = 5 * time.Minute, 30 * time.Minute
	// unorderedFor is how long a job's other nodes wait for a worker that fits no Node, and that no autoscaler has ordered one for.
	unorderedFor = 5 * time.Minute
)

// Supply is what is known of a machine for a woken worker that fits no Node.
type Supply struct {
	// Refusal says why an autoscaler has given up on it.
	Refusal string
	// Unordered is for how long the Pod has waited, if it is known that no autoscaler has ordered a machine.
	Unordered time.Duration
}

// Shortage is the time after a StatefulSet's worker got no machine. Its sleeping workers would get none either, so they are drained.
// Jobs then go to other pools, or to its workers that are awake.
type Shortage struct {
	revision string
	why      Signal
	until    time.Time
	pause    time.Duration
	// nodes are those to be drained. Each is true once it has been.
	nodes map[string]bool
}

// refusal says why no machine comes for a waking worker. It is empty while one may.
func (w *Worker) refusal(records map[string]slurm.Node) string {
	keepsOthersWaiting := func(job slurm.Job) bool {
		return slices.ContainsFunc(slices.Collect(job.Nodes.All()), func(name string) bool { return !records[name].Is(slurm.Unpowered) })
	}
	switch supply := w.Pod.Supply; {
	case w.Pod.Stage != Unscheduled || w.Pod.Terminating || !w.Record.Is(slurm.PoweringUp) || w.hasStartedJobs():
	case supply.Refusal != "":
		return supply.Refusal
	case supply.Unordered > unorderedFor && slices.ContainsFunc(w.Jobs, keepsOthersWaiting):
		return "kube-scheduler: no Node has room, and no autoscaler has ordered one"
	}
	return ""
}

// ration sets the workers' Refusal, and chooses who gets the cause NoMachine. It returns the next Shortages.
func ration(c *Cluster, workers []*Worker) map[string]Shortage {
	shortages, refused := map[string]Shortage{}, map[string]bool{}
	for set, s := range c.Shortages {
		// It is remembered for a while, so that the next pause is longer.
		if c.Now.Before(s.until.Add(2 * s.pause)) {
			s.nodes = maps.Clone(s.nodes)
			shortages[set] = s
		}
	}
	for _, w := range workers {
		if w.Refusal = w.refusal(c.Records); w.Refusal == "" {
			continue
		}
		if s := shortages[w.Pod.Set]; !s.holds(w) {
			pause := min(max(firstPause, 2*s.pause), longestPause)
			until := c.Now.Add(pause)
			shortages[w.Pod.Set] = Shortage{w.Pod.Revision, Signal(w.Refusal + "; next try at " + until.UTC().Format("15:04 UTC")), until, pause, map[string]bool{}}
		}
		refused[w.Pod.Set] = true
	}
	for _, w := range workers {
		if s := shortages[w.Pod.Set]; s.holds(w) {
			s.apply(w, refused[w.Pod.Set])
		}
	}
	return shortages
}

// holds is false for another template, which may fit elsewhere.
func (s Shortage) holds(w *Worker) bool { return w.now.Before(s.until) && w.Pod.Revision == s.revision }

func (s Shortage) apply(w *Worker, isNews bool) {
	wasDrained, listed := s.nodes[w.Name]
	switch isDrained := w.Drain.Cause == NoMachine; {
	case w.Refusal != "", isNews && w.Pod.Stage == Gated, listed && isDrained:
		s.nodes[w.Name] = isDrained
	case wasDrained, w.Pod.Machine != "":
		delete(s.nodes, w.Name) // An admin has resumed it, or it has a machine after all.
	}
	if _, listed := s.nodes[w.Name]; listed && w.Pod.Stage == Gated {
		w.shortage = s.why
	}
}
