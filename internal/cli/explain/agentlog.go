package explain

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/kube"
)

// A slurmd that has ended manyRestarts times within restartWindow keeps ending.
const (
	manyRestarts  = 3
	restartWindow = 10 * time.Minute
)

// These lines tell of faults that neither Kubernetes nor Slurm shows.
var (
	restartLine = regexp.MustCompile(`slurmd has ended \(.*\); starting it again`)
	gpuLine     = regexp.MustCompile(`the Pod was given \d+ GPUs? of \S+, and its container has (\d+)`)
)

// withAgentsWarnings adds what only the log of a running worker tells.
func (e *Explainer) withAgentsWarnings(ctx context.Context, pod *corev1.Pod, f Finding) Finding {
	if f.Fine() && !e.mayLookInside(&f) {
		return f
	}
	log, container := e.slurmLog(ctx, pod), kube.SlurmContainer(pod).Name
	if restarts := restartLine.FindAllStringIndex(log, -1); restarts != nil {
		last := restarts[len(restarts)-1]
		f.Details = append(f.Details, "the agent has logged: "+log[last[0]:last[1]])
		if fatal := lastSlurmLine(log[:last[0]], "fatal"); fatal != "" {
			f.Details = append(f.Details, "slurmd's last fatal line: "+fatal)
		}
		recent := e.readLog(ctx, pod, corev1.PodLogOptions{Container: container, SinceSeconds: new(int64(restartWindow.Seconds())), TailLines: new(int64(logLines))})
		// The restarts are the better answer also for a worker that is only known not to have registered.
		if count := len(restartLine.FindAllString(recent, -1)); count >= manyRestarts && (f.Fine() || f.Reason == Starting || f.Reason == NotRegistered) {
			f.Reason, f.Fix = SlurmdRestarting, "find the cause in "+e.command("logs %s -c %s", pod.Name, container)
			f.Message = fmt.Sprintf("its slurmd keeps ending, and the agent has started it again %d times in %.0f minutes", count, restartWindow.Minutes())
		}
	}
	if strings.Count(log, "\n") >= logLines {
		// run-slurmd counts the GPUs once, at the start.
		log = e.readLog(ctx, pod, corev1.PodLogOptions{Container: container, LimitBytes: new(int64(64 << 10))})
	}
	switch match := gpuLine.FindStringSubmatch(log); {
	case match == nil:
	case match[1] == "0" && f.Fine():
		f.Details = append([]string{f.Message}, f.Details...)
		f.Reason, f.Message = GPUMissing, match[0]+", so Slurm sends it no job that needs one"
		f.Fix = "check the device plugin on the Node " + pod.Spec.NodeName + " and the Pod's runtimeClassName, and then recreate the Pod"
	default:
		// With shared GPUs, several units may well be one card.
		f.Details = append(f.Details, match[0])
	}
	return f
}
