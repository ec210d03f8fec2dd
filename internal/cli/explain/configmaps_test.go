package explain

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestAPodThatWaitsForACopyIsToldWhy(t *testing.T) {
	const (
		accepted         = api.AcceptedPrefix + "conf"
		missing, invalid = "Config/Missing target=/etc/slurm/slurm.conf", "Config/Invalid target=/etc/slurm/slurm.conf"
		unmounted        = ""
	)
	configMap := func(name, content string, annotations map[string]string) *corev1.ConfigMap {
		c := &corev1.ConfigMap{ObjectMeta: named(name), Data: map[string]string{"slurm.conf": content}}
		c.Annotations = annotations
		if annotations != nil {
			c.Data[api.VersionFile] = "{}"
		}
		return c
	}
	source, old := configMap("conf", "new", nil), configMap(accepted, "old", nil)
	kept, current := configMap(accepted, "old", map[string]string{api.KeptAnnotation: "u"}), configMap(accepted, "new", map[string]string{api.KeptAnnotation: "u"})
	held := configMap(accepted, "old", map[string]string{api.KeptAnnotation: "u", api.ConfigStatusAnnotation: `{"waiting":{"reason":"RestartNeeded","message":"AuthType changes"}}`})
	quota := &corev1.Event{ObjectMeta: named("e"), Type: corev1.EventTypeWarning, Reason: string(api.CopyFailed), Message: "exceeded quota"}
	type objects = []runtime.Object
	for name, c := range map[string]struct {
		codes   string
		keeper  bool
		objects objects
		reason  Reason
		want    string
	}{
		"no source":                     {missing, false, nil, WaitingForConfig, "create configmap conf "},
		"no source for a needed volume": {unmounted, false, nil, VolumeNotMounted, "create the ConfigMap conf;"},
		"a deleted source":              {invalid, false, objects{old}, WaitingForConfig, "create the ConfigMap conf again"},
		"no copy":                       {missing, false, objects{source}, RelayDown, "slurmgate doctor"},
		"an old copy":                   {invalid, false, objects{source, old}, RelayDown, "slurmgate doctor"},
		"a refused copy":                {unmounted, false, objects{source, quota}, RelayDown, "exceeded quota"},
		"a held edit":                   {invalid, false, objects{source, held}, EditNotAccepted, "holds the edit (RestartNeeded): AuthType changes"},
		"an edit that nobody has seen":  {missing, false, objects{source, kept}, EditNotAccepted, "has not looked at the edit"},
		"a kept copy with the edit":     {invalid, false, objects{source, current}, WaitingForConfig, "fix that file"},
		"the controller's own Pod":      {invalid, true, objects{source, kept}, WaitingForConfig, "delete pod p, since"},
		"the same, for slurmdbd":        {"Accounting/Unreachable target=192.0.2.1:6819", true, objects{source, kept}, WaitingForDependency, "delete configmap " + accepted},
	} {
		t.Run(name, func(t *testing.T) {
			e := &Explainer{Namespace: "lab", Client: fake.NewSimpleClientset(c.objects...)}
			pod := &corev1.Pod{ObjectMeta: named("p"), Spec: corev1.PodSpec{
				InitContainers: []corev1.Container{{Name: api.GateName, VolumeMounts: []corev1.VolumeMount{{Name: "v"}}}},
				Volumes: []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
					Sources: []corev1.VolumeProjection{{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: corev1.LocalObjectReference{Name: accepted}}}},
				}}}},
			}}
			if c.keeper {
				pod.Spec.InitContainers = append(pod.Spec.InitContainers, corev1.Container{Name: api.WorkersName, Command: []string{api.ReconfigureFlag + "/a"}})
			}
			f := Finding{Reason: VolumeNotMounted, Message: `MountVolume.SetUp failed for volume "v"`}
			if c.codes == unmounted {
				e.checkUnmounted(t.Context(), pod, &f)
			} else {
				f, _ = e.atGate(t.Context(), pod, "waiting for it: no [reason="+c.codes+"]")
			}
			expect.Equal(t, "the reason", f.Reason, c.reason)
			expect.Contains(t, fmt.Sprint(f.Fix, f.Details), c.want)
		})
	}
}
