package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// A worker whose machine has maintenance ahead has a reservation of its own, named PREFIX-START-NODE.
const reservationPrefix = "slurmgate-maintenance-"

// warningTime is how long before the maintenance the jobs that would outlast it get their signal.
const warningTime = 5 * time.Minute

// ReservedNode returns the node of one of slurmgate's reservations. It is empty for any other.
func ReservedNode(r slurm.Reservation) string {
	rest, ours := strings.CutPrefix(r.Name, reservationPrefix)
	if _, node, _ := strings.Cut(rest, "-"); ours {
		return node
	}
	return ""
}

// Reservation returns the name and the start of the one that the worker needs. The name is empty if it needs none.
func (w *Worker) Reservation() (name string, start time.Time) {
	if start = w.Pod.Health.Maintenance; !start.IsZero() {
		name = fmt.Sprint(reservationPrefix, start.Unix(), "-", w.Name)
	}
	// Slurm refuses a start in the past.
	if start.Before(w.now) {
		start = w.now
	}
	return name, start
}

// StaleReservations returns those that the worker has and does not need.
func (w *Worker) StaleReservations() []slurm.Reservation {
	name, _ := w.Reservation()
	return slices.DeleteFunc(slices.Clone(w.reservations), func(r slurm.Reservation) bool { return r.Name == name && r.Nodes.Contains(w.Name) })
}

func lacksReservation(w *Worker) bool {
	name, _ := w.Reservation()
	return name != "" && w.Owner.Replacing == "" && !slices.ContainsFunc(w.reservations, func(r slurm.Reservation) bool { return r.Name == name })
}

// hasStaleReservation is false between two Pods, because the next may come to the same machine.
func hasStaleReservation(w *Worker) bool {
	return len(w.StaleReservations()) > 0 && (w.Pod.Health.Known || w.Pod.Stage == Gated || w.Phase == Gone && !w.Expected)
}

// chooseJobsToWarn sets the workers' Unwarned, so that a job on several machines gets one signal. It returns those of warned that still matter.
func chooseJobsToWarn(workers []*Worker, warned map[string]bool) map[string]bool {
	still, chosen := map[string]bool{}, map[string]bool{}
	for _, w := range workers {
		for _, job := range w.Jobs {
			switch {
			case !w.threatens(job):
			case warned[job.ID]:
				still[job.ID] = true
			case !chosen[job.ID] && job.State == slurm.JobRunning:
				chosen[job.ID], w.Unwarned = true, append(w.Unwarned, job)
			}
		}
	}
	return still
}

func (w *Worker) threatens(job slurm.Job) bool {
	start := w.Pod.Health.Maintenance
	return w.isEnding() || !start.IsZero() && start.Sub(w.now) <= warningTime && (job.End.IsZero() || job.End.After(start))
}

func hasUnwarnedJobs(w *Worker) bool { return len(w.Unwarned) > 0 }
