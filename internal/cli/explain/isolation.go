package explain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/kube"
)

// Isolation asks the agent of a running worker.
func (e *Explainer) Isolation(ctx context.Context, pod *corev1.Pod) (i api.Isolation, err error) {
	container := kube.SlurmContainer(pod)
	agent := container.Command
	if hooks := container.Lifecycle; hooks != nil && hooks.PostStart != nil && hooks.PostStart.Exec != nil && slices.Contains(hooks.PostStart.Exec.Command, api.AttachCommand) {
		agent = hooks.PostStart.Exec.Command
	}
	switch {
	case !slices.ContainsFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == api.MemoryVariable }) || len(agent) < 3:
		return i, errors.New("its Pods have no agent, or that of an earlier release, and so no memory guard")
	case e.Exec == nil:
		return i, errExecDenied
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	// The agent's first flag is its state directory.
	stdout, stderr, err := e.Exec(ctx, pod, container.Name, []string{agent[0], api.IsolationCommand, agent[2]})
	if err != nil {
		return i, fmt.Errorf("%w %.200s", err, strings.TrimSpace(stderr))
	}
	return i, json.Unmarshal([]byte(stdout), &i)
}

// recentKill is for how long a container's end for lack of memory is the news about its worker.
const recentKill = time.Hour

// withMemoryKill adds that the kernel has ended the worker's container, and which jobs that has cost.
func (e *Explainer) withMemoryKill(ctx context.Context, pod *corev1.Pod, f Finding) Finding {
	container := kube.SlurmStatus(pod)
	ended := container.LastTerminationState.Terminated
	if ended == nil || ended.Reason != "OOMKilled" {
		return f
	}
	news := "its container was killed for lack of memory at " + ended.FinishedAt.UTC().Format(time.RFC3339)
	start := e.readLog(ctx, pod, corev1.PodLogOptions{Container: container.Name, LimitBytes: new(int64(64 << 10))})
	var jobs []string
	if _, rest, named := strings.Cut(start, api.LostJobs); named {
		list, _, _ := strings.Cut(rest, "\n")
		news, jobs = news+", which ended job "+list, strings.Split(list, ", ")
	}
	if !f.Fine() || time.Since(ended.FinishedAt.Time) > recentKill {
		f.Details = append(f.Details, news)
		return f
	}
	return Finding{
		Reason: KilledForMemory, Message: news, Details: append([]string{f.Message}, f.Details...), JobIDs: jobs[:min(len(jobs), 20)],
		Fix: "raise " + annotations.MemoryReserve + ", which gives the memory guard more time, or have the kernel limit each job; see docs/isolation.md",
	}
}

// cgroupCrashFix returns the ways out for a slurmd that could not set up its cgroups, or nothing.
func cgroupCrashFix(log string) string {
	if strings.Contains(log, "cgroup") && (strings.Contains(log, "Read-only file system") || strings.Contains(log, "dbus")) {
		return "slurmd cannot use cgroups: give the container a command, such as " + api.RunSlurmdPath + ", and " + api.WaysToCgroups
	}
	return ""
}
