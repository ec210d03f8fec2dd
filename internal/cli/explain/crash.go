package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/kube"
)

// IsCrashLooping reports whether a Pod's Slurm container keeps ending.
func IsCrashLooping(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning && status.IsCrashLooping(kube.SlurmStatus(pod))
}

// Crash explains a Pod of which IsCrashLooping holds.
func (e *Explainer) Crash(ctx context.Context, pod *corev1.Pod) Finding {
	return e.crashed(ctx, pod, kube.SlurmStatus(pod))
}

// crashed explains a container that has ended at least once.
func (e *Explainer) crashed(ctx context.Context, pod *corev1.Pod, c corev1.ContainerStatus) Finding {
	ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
	options := corev1.PodLogOptions{Container: c.Name, Previous: c.State.Terminated == nil}
	f := Finding{
		Reason: ContainerFailing, Message: fmt.Sprintf("the container %s ended with the code %d (%s)", c.Name, ended.ExitCode, ended.Reason),
		Fix: e.command("logs %s -c %s", pod.Name, c.Name),
	}
	if options.Previous {
		f.Fix += " --previous"
	}
	if ended.Message != "" {
		f.Details = []string{strings.TrimSpace(ended.Message)}
	}
	output := ended.Message + "\n" + e.log(ctx, pod, options)
	f.Fix = cmp.Or(authCrashFix(output), cgroupCrashFix(output), f.Fix)
	fatal := lastSlurmLine(output, "fatal")
	if fatal != "" {
		f.Message += ": " + fatal
		output, _, _ = strings.Cut(output, fatal)
	}
	// A fatal line often only sums up, as in "Unable to process configuration file", and some exits have none.
	if line := lastSlurmLine(output, "error"); line != "" {
		f.Details = append(f.Details, "its last error: "+line)
	}
	return f
}

// lastSlurmLine returns the last line of a level in a Slurm daemon's log, without the time or the program's name before the level.
func lastSlurmLine(log, level string) string {
	for _, line := range slices.Backward(strings.Split(log, "\n")) {
		if at := strings.Index(" "+line, " "+level+": "); at >= 0 {
			return fmt.Sprintf("%.500s", strings.TrimSpace(line[at:]))
		}
	}
	return ""
}
