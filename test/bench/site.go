package main

import (
	"os"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

const login = "login-0"

// site is the example in a namespace.
type site struct {
	namespace
	objects []runtime.Object
}

// newSite makes the example's key and its volume, and applies nothing else.
func (n namespace) newSite() site {
	s := site{namespace: n}
	dir := must(n.box.PrepareExampleIn(n.ctx, sandbox.Slurm2411, n.name))
	for document := range strings.SplitSeq(n.kubectl("kustomize "+dir), "\n---\n") {
		object, _, err := scheme.Codecs.UniversalDeserializer().Decode([]byte(document), nil, nil)
		check(err)
		s.objects = append(s.objects, object)
	}
	return s
}

func (s site) set(name string) *appsv1.StatefulSet {
	return s.objects[slices.IndexFunc(s.objects, func(object runtime.Object) bool {
		set, ok := object.(*appsv1.StatefulSet)
		return ok && set.Name == name
	})].(*appsv1.StatefulSet)
}

// withoutSlurmgate leaves the same Pods, but for those that sleep.
func (s site) withoutSlurmgate() site {
	s.set("burst").Spec.Replicas = new(int32(0))
	s.replaceInConfig("MaxNodeCount=64", "MaxNodeCount=64\nResumeProgram=/bin/true\nSuspendProgram=/bin/true\nResumeTimeout=600\nSlurmctldParameters=power_save_interval=0")
	for _, object := range s.objects {
		switch object := object.(type) {
		case *appsv1.StatefulSet:
			makePlain(&object.Spec.Template)
		case *corev1.Service:
			object.Spec.Selector = map[string]string{"app": object.Name}
		}
	}
	return s
}

func (s site) replaceInConfig(old, text string) {
	for _, object := range s.objects {
		if configMap, ok := object.(*corev1.ConfigMap); ok {
			configMap.Data["slurm.conf"] = strings.Replace(configMap.Data["slurm.conf"], old, text, 1)
		}
	}
}

// makePlain has a Pod mount its own configuration and key, and start Slurm's daemon at once.
func makePlain(template *corev1.PodTemplateSpec) {
	c := &template.Spec.Containers[0]
	switch slurm.Role(template.Annotations[annotations.Role]) {
	case slurm.Worker:
		c.Command = []string{"slurmd", "-D", "-Z"}
	case slurm.Login:
		c.Command = []string{"sh", "-c", "sackd; exec sleep inf"}
	}
	template.Annotations = nil
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "config", MountPath: "/etc/slurm"})
	key := sandbox.AuthSlurm
	template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: "config", VolumeSource: corev1.VolumeSource{
		Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
			{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: corev1.LocalObjectReference{Name: "slurm-conf"}}},
			{Secret: &corev1.SecretProjection{
				LocalObjectReference: corev1.LocalObjectReference{Name: key.Secret}, Items: []corev1.KeyToPath{{Key: key.File, Path: key.File, Mode: new(int32(0o600))}},
			}},
		}},
	}})
}

func (s site) manifest() string {
	var documents []string
	for _, object := range s.objects {
		documents = append(documents, string(must(yaml.Marshal(object))))
	}
	return strings.Join(documents, "---\n")
}

// start returns once worker-0 is idle.
func (s site) start() site {
	s.apply(s.manifest())
	s.await(login, kube.IsReady)
	s.when(login, nodeIs("worker-0", "idle"))()
	return s
}

// stop leaves the namespace, which is slow to delete.
func (s site) stop() {
	s.kubectl("delete statefulsets --all --cascade=orphan --namespace=" + s.name)
	s.kubectl("delete pods --all --grace-period=1 --namespace=" + s.name)
	must(s.box.KubectlInput(s.ctx, s.manifest(), "delete", "--ignore-not-found", "--filename=-"))
	s.kubectl("delete persistentvolumeclaim/state-controller-0 persistentvolume/" + s.name + " --namespace=" + s.name)
	check(os.RemoveAll(s.box.Dir() + "/volumes/" + s.name))
}

// nodeIs is a condition for when. state is a pattern for sinfo's short form.
func nodeIs(node, state string) string {
	return "sinfo --noheader --partition=all --format=%t --nodes=" + node + " | grep -qxE '" + state + "'"
}
