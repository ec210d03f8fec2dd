package webhook_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
)

const localVolumes = safeToEvict + "-local-volumes"

func TestOnlyAPodsOwnVolumesKeepClusterAutoscalerFromItsNode(t *testing.T) {
	const spec = "volumes: [{name: data, emptyDir: {}}, {name: cache, emptyDir: {}}]\n"
	for _, annotations := range []string{worker, worker + "; munge-secret=k", "config=c; role=login", "config=c; role=controller; manage-workers=true", "role=accounting"} {
		for own, want := range map[string]string{"": "data cache", "cache": "data"} {
			t.Run(annotations+" with "+own, func(t *testing.T) {
				after := inject(t, annotated(pod(t, annotations, spec+slurmContainer("command: [a]")), localVolumes, own), "")
				var blocking []string
				for _, volume := range after.Spec.Volumes {
					if volume.EmptyDir != nil && volume.EmptyDir.Medium != corev1.StorageMediumMemory && !slices.Contains(strings.Split(after.Annotations[localVolumes], ","), volume.Name) {
						blocking = append(blocking, volume.Name)
					}
				}
				expect.Equal(t, "the volumes that block", strings.Join(blocking, " "), want)
			})
		}
	}
}

func TestALoginPodThatDrainsKeepsClusterAutoscalerFromItsNode(t *testing.T) {
	login := pod(t, "config=c; role=login", plain)
	expect.Equal(t, "by default", inject(t, login, "").Annotations[safeToEvict], "false")
	expect.Equal(t, "with its own value", inject(t, annotated(login, safeToEvict, "true"), "").Annotations[safeToEvict], "true")
	expect.Equal(t, "without a drain", inject(t, pod(t, "config=c; role=login; drain-timeout=0", plain), "").Annotations[safeToEvict], "")
}

func TestAnElasticWorkerMayGoToANodeThatHasNoLabelsYet(t *testing.T) {
	const (
		detected, h100 = "detected=true", "detected=true,gpu.model=h100"
		unknown        = "!detected,!karpenter.sh/nodepool"
	)
	launcher := slurmContainer(sized + runSlurmd + "]")
	zones := "\naffinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: " +
		"[{matchExpressions: [{key: zone, operator: In, values: [a]}]}, {}, {matchExpressions: [{key: zone, operator: In, values: [b]}]}]}}}"
	for name, c := range map[string]struct{ annotations, spec, config, want, checked string }{
		"any hardware":        {"; elastic=true", launcher, "", "{" + detected + "} {!detected}", detected},
		"a model":             {"; elastic=true; gpu=h100", launcher, "", "{" + h100 + "} {" + unknown + "}", h100},
		"terms of its own":    {"; elastic=true", launcher + zones, "", "{zone=a," + detected + "} {} {zone=b," + detected + "} {zone=a,!detected} {zone=b,!detected}", detected},
		"the admin's Nodes":   {"; elastic=true; gpu=h100", launcher, "roles: {worker: {nodeSelector: {pool: a}}}", "pool=a,gpu.model=h100", "gpu.model=h100"},
		"nothing to wait for": {"; elastic=true; gpu=h100", slurmd(""), "", h100, ""},
		"not elastic":         {"; gpu=h100", launcher, "", h100, h100},
	} {
		t.Run(name, func(t *testing.T) {
			original := bytes.Replace(pod(t, worker+c.annotations, c.spec), []byte(`{"metadata":{`), []byte(`{"metadata":{"ownerReferences":[{"kind":"StatefulSet"}],`), 1)
			after := inject(t, original, c.config)
			expect.Equal(t, "where it may go", describe(after), c.want)
			expect.Equal(t, "what the relay checks", strings.ReplaceAll(after.Annotations[api.PlacementAnnotation], "slurmgate.io/", ""), c.checked)
		})
	}
}
