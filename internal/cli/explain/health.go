package explain

import (
	"fmt"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
)

// healthOf says what is known of a worker's machine.
func healthOf(w status.Worker) (details []string) {
	if sign := w.Unhealthy; sign.Reason != "" {
		details = append(details, fmt.Sprintf("it has been unhealthy (%s) on the Node %s since %s: %s", sign.Reason, w.Node, sign.Since.Local().Format(time.RFC3339), sign.Message))
	}
	if w.Unhealthy.Reason == api.OverCap {
		details = append(details, "it is not drained for that, because "+annotations.MaxUnhealthy+" workers are; if the fault is real, kubectl cordon "+w.Node)
	}
	if sign := w.Maintenance; sign.Reason != "" {
		details = append(details, fmt.Sprintf("its Node has a notice (%s): %s", sign.Reason, sign.Message))
	}
	if w.Maintenance.Reason == api.NoticeScheduled {
		details = append(details, "Slurm starts only jobs here whose --time ends before that")
	}
	return details
}

// healthFix is for a worker that is drained for a fault or a notice.
func healthFix(w status.Worker) string {
	override := func(message string) string {
		return fmt.Sprintf("; if the signal is wrong, kubectl annotate node %s %s=%s", w.Node, api.IgnoreHealthAnnotation, lifecycle.Signal(message).Name())
	}
	const resumes = "the worker resumes once it has been healthy for " + annotations.RecoveryTime
	switch {
	case w.Held == api.HeldForEnding && w.Maintenance.Reason != "":
		return "none: its jobs have had a signal to save their work" + override(w.Maintenance.Message)
	case w.Unhealthy.Reason == api.Recovering:
		return "none: " + resumes
	case w.Unhealthy.Reason == api.DeviceLost:
		return "repair the device, and " + resumes + "; or delete the Pod, and the next one does with the devices that it finds"
	case w.Unhealthy.Reason != "":
		return "repair " + w.Node + ", and " + resumes + override(w.Unhealthy.Message)
	}
	return "repair " + w.Node + ", and " + resumes
}
