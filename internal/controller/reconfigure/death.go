package reconfigure

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// slurmctlds returns the states of the containers of the controller Pods that are not being deleted.
func (f fleet) slurmctlds() (all []corev1.ContainerStatus) {
	for _, m := range f {
		if m.mounts && m.role() == slurm.Controller && m.DeletionTimestamp == nil {
			all = append(all, m.Status.ContainerStatuses...)
		}
	}
	return all
}

// lastFailure returns how a container last ended, if that was its own doing. No file makes anybody send SIGKILL or SIGTERM.
func lastFailure(c corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	const bySignal = 128
	last := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
	if last == nil || slices.Contains([]int32{0, bySignal + int32(syscall.SIGKILL), bySignal + int32(syscall.SIGTERM)}, last.ExitCode) {
		return nil
	}
	return last
}

// death says how a slurmctld has died of a trial's files; empty if none has. One that started before they arrived has died of others.
func (f fleet) death(t trial) string {
	for _, c := range f.slurmctlds() {
		// The kubelet's times have whole seconds.
		last := lastFailure(c)
		if last != nil && (!t.Arrived.IsZero() && last.StartedAt.After(t.Arrived) || t.Attempts > 0 && !last.FinishedAt.Time.Before(t.At.Truncate(time.Second))) {
			return fmt.Sprintf("slurmctld ended with the exit code %d%s", last.ExitCode, lastWords(last.Message))
		}
	}
	return ""
}

// lastWords returns the errors at the end of a log, with a colon before them.
func lastWords(log string) string {
	const shown = 3
	lines := slices.DeleteFunc(strings.Split(log, "\n"), func(line string) bool { return !strings.Contains(line, "error:") && !strings.Contains(line, "fatal:") })
	if len(lines) == 0 {
		return ". Its log says why"
	}
	return fmt.Sprintf(": %.700s", strings.Join(lines[max(0, len(lines)-shown):], "; "))
}

// restartedSince reports whether the container of a slurmctld has started after a time.
func (f fleet) restartedSince(t time.Time) bool {
	return slices.ContainsFunc(f.slurmctlds(), func(c corev1.ContainerStatus) bool {
		return c.State.Running != nil && c.State.Running.StartedAt.After(t)
	})
}

// isFailing reports whether every slurmctld has failed, and waits to be started again.
func (f fleet) isFailing() bool {
	all := f.slurmctlds()
	return len(all) > 0 && !slices.ContainsFunc(all, func(c corev1.ContainerStatus) bool { return c.State.Running != nil || lastFailure(c) == nil })
}
