package lifecycle

import (
	"strings"
	"time"
)

// Affiliation is what a Pod says of its Slurm cluster. A field is a ClusterName, or empty if the Pod does not tell.
type Affiliation struct {
	// Configured is from its slurm.conf, or from the controller that it waits for.
	Configured string
	// Reported is what a worker controller has written on the Pod.
	Reported string
}

// adoptAfter is how long a Pod that names no cluster is left to a controller that can recognise it.
const adoptAfter = 10 * time.Second

// membership says whether a worker belongs to the cluster.
type membership int

const (
	stranger membership = iota
	// candidate is a worker of no known cluster. The first controller to write its report gets it.
	candidate
	member
)

// membership goes by the strongest evidence. Every worker belongs to one cluster, and a controller acts only on its own.
func (c *Cluster) membership(w *Worker) membership {
	is := func(name string) membership {
		if strings.EqualFold(name, c.Name) {
			return member
		}
		return stranger
	}
	switch said := w.Pod.Cluster; {
	case w.Claim >= Registered && !w.IsDormant():
		// Its slurmd has registered here, whatever an edit of its slurm.conf says by now.
		return member
	case said.Configured != "":
		return is(said.Configured)
	case said.Reported != "":
		return is(said.Reported)
	case w.Name != "", c.Now.Sub(w.Pod.Created) > adoptAfter:
		return candidate
	}
	return stranger
}
