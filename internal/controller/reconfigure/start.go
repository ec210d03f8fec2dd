package reconfigure

import (
	"context"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/kube/refresh"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
)

// AtStart runs in a new controller Pod before its gate. It publishes an edit that has waited for this restart, or that came
// together with the Pod, which may not be able to start without it. Slurm cannot be asked, so any doubt leaves the edit to the worker controller.
func AtStart(ctx context.Context, c client.Client, o Options) error {
	var self corev1.Pod
	if err := c.Get(ctx, client.ObjectKey{Namespace: o.Namespace, Name: o.Pod}, &self); err != nil {
		return err
	}
	s, err := readStore(ctx, c, c, &self, o.File)
	if err != nil || !s.isKept() || s.wanted.version == s.accepted.version {
		return err
	}
	release, _ := lint.ParseRelease(s.holder.copied.Annotations[api.ReleaseAnnotation]) // Without one, it is checked as any release.
	// This container has neither the Slurm container's image nor its mounts.
	j := judge{s, release, func(string) (io.ReadCloser, error) { return nil, conf.ErrNotMounted }}
	switch last := s.verdict(); {
	case last.reason == api.RestartNeeded:
	case last.reason != "" && last.reason != api.ReconfigureWaiting, last.reason == "" && s.isGuess:
		return nil
	case j.edit(s.good, s.wanted).MayEndJobs() || j.edit(s.accepted, s.wanted).MayEndJobs():
		return nil
	default:
		if objection, err := j.objectionIn(ctx, c); err != nil || objection != (notice{}) {
			return err
		}
	}
	o.Log.Info("slurmctld starts with the edit", "version", s.wanted.version)
	if err := s.publish(ctx, s.wanted); err != nil {
		return err
	}
	for _, wait := range []time.Duration{roundGap, settleTime} {
		if _, err := refresh.Pods(ctx, c, []refresh.Target{{Namespace: o.Namespace, Name: o.Pod}}, api.RefreshAnnotation, o.Clock.Now()); err != nil {
			return err
		}
		<-o.Clock.After(wait)
	}
	return nil
}

// objectionIn is objection for a caller without a cache of the Pods.
func (j judge) objectionIn(ctx context.Context, c client.Reader) (notice, error) {
	var pods []corev1.Pod
	// In pages, because this container is small.
	for page := (corev1.PodList{}); ; {
		if err := c.List(ctx, &page, client.InNamespace(j.namespace), client.HasLabels{string(labels.Role)}, client.Limit(200), client.Continue(page.Continue)); err != nil {
			return notice{}, err
		}
		for _, pod := range page.Items {
			trimPod(&pod)
			pods = append(pods, pod)
		}
		if page = (corev1.PodList{ListMeta: page.ListMeta}); page.Continue == "" {
			return j.objection(fleetOf(pods, j.names())), nil
		}
	}
}
