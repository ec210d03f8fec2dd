package explain

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"

	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// silence is why slurmctld did not answer a command.
type silence int

const (
	unrecognised silence = iota
	refusesKey
	hangs
	absent
)

// silenceIn reads the error of one of Slurm's commands. Slurm has no codes, only these sentences.
func silenceIn(said string) silence {
	switch has := func(text string) bool { return strings.Contains(said, text) }; {
	case has("authentication error"), has("Invalid authentication credential"), has("Zero Bytes were transmitted"):
		// Before 24.11, slurmctld closes the connection of a client with another key without a word.
		return refusesKey
	case has("Socket timed out"), has(errNoAnswer.said):
		return hangs
	case has("Unable to contact slurm controller"):
		return absent
	}
	return unrecognised
}

// client explains a running login or controller Pod, by whether Slurm's commands work there.
func (e *Explainer) client(ctx context.Context, pod *corev1.Pod) Finding {
	f := running(pod)
	if !e.mayLookInside(&f) {
		return f
	}
	// scontrol ping would only say DOWN, whatever the cause.
	err := e.ask(ctx, pod, func(ctx context.Context, run scontrol.Cluster) error { return run.Answers(ctx) })
	_, ran := errors.AsType[commandError](err)
	switch {
	case err == nil:
	case !ran:
		f.Details = []string{notAsked(err)}
	case silenceIn(err.Error()) == unrecognised:
		f.Details = []string{err.Error()}
	case silenceIn(err.Error()) == refusesKey:
		return Finding{
			Reason: KeyRefused, Message: "Slurm's commands in this Pod cannot authenticate with slurmctld", Details: []string{err.Error()},
			Fix: "give it the same munge key or slurm.key as slurmctld, and recreate the Pod; if the keys are the same, check munged, the clocks and the versions of Slurm",
		}
	default:
		return e.unanswered(ctx, err.Error())
	}
	if lacking, lacks := e.missingRole(ctx, pod); lacks {
		return lacking
	}
	return f
}

// unanswered explains a command's error that is not about the key.
func (e *Explainer) unanswered(ctx context.Context, said string) Finding {
	f := Finding{
		Reason: SlurmUnreachable, Message: "slurmctld does not answer in this Pod", Details: []string{said},
		Fix: "check that slurmctld runs, and that its Service and the NetworkPolicies let this Pod reach it; " + e.explainController(ctx),
	}
	if silenceIn(said) == hangs {
		f.Message += ": it hangs, or is overloaded"
		f.Fix = "read slurmctld's log, and delete its Pod if it stays silent; running jobs go on meanwhile"
	}
	if services, err := e.Client.CoreV1().Services(e.Namespace).List(ctx, metav1.ListOptions{}); err == nil {
		for _, service := range services.Items {
			for _, pod := range e.controllerPods(ctx) {
				if selector := service.Spec.Selector; len(selector) > 0 && k8slabels.SelectorFromSet(selector).Matches(k8slabels.Set(pod.Labels)) &&
					checkTargetPort(&service, pod, slurm.ControllerPort, &f) {
					return f
				}
			}
		}
	}
	return f
}

func (e *Explainer) controllerPods(ctx context.Context) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(e.neighbours(ctx).all), func(pod *corev1.Pod) bool { return !status.HasRole(pod, slurm.Controller) })
}

// explainController returns the command that says more about slurmctld.
func (e *Explainer) explainController(ctx context.Context) string {
	if pods := e.controllerPods(ctx); len(pods) == 1 {
		return "slurmgate explain -n " + e.Namespace + " " + pods[0].Name
	}
	return "slurmgate doctor -n " + e.Namespace
}
