// Package podspec answers questions about a Pod: which container runs Slurm,
// what it mounts, and what the daemon's command line says. It changes nothing.
package podspec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/yamldoc"
)

// Pod is a Pod, or a workload's template for one.
type Pod struct {
	corev1.PodTemplateSpec
	// volumes has each volume's position, by name.
	volumes map[string]int
}

// Decode reads a Pod in JSON, within the limits that keep the work on it small. With an error, the Pod is as much as was read.
func Decode(content []byte) (*Pod, error) {
	if err := checkSize(content); err != nil {
		return &Pod{}, err
	}
	decoded, err := yamldoc.Decode[corev1.PodTemplateSpec](content)
	pod := &Pod{decoded, make(map[string]int, len(decoded.Spec.Volumes))}
	if err != nil {
		return pod, fmt.Errorf("the Pod cannot be read: %w", err)
	}
	for i := range slices.Backward(pod.Spec.Volumes) {
		pod.volumes[pod.Spec.Volumes[i].Name] = i
	}
	return pod, nil
}

// Volume returns a volume and its position. A StatefulSet's template may mount
// a volume that is not listed, which then has no source and position -1.
func (p *Pod) Volume(name string) (corev1.VolumeSource, int) {
	if i, ok := p.volumes[name]; ok {
		return p.Spec.Volumes[i].VolumeSource, i
	}
	return corev1.VolumeSource{}, -1
}

// Containers returns the containers, and then the init containers from a position on.
func (p *Pod) Containers(firstInit int) []*corev1.Container {
	var all []*corev1.Container
	for _, list := range [][]corev1.Container{p.Spec.Containers, p.Spec.InitContainers[firstInit:]} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// SlurmContainer returns the container that runs Slurm. wanted is the value of slurm.container.
func (p *Pod) SlurmContainer(wanted string, role slurm.Role) (*corev1.Container, error) {
	containers := p.Spec.Containers
	switch count := len(containers) + len(p.Spec.InitContainers); {
	case len(containers) == 0:
		return nil, errors.New("the Pod has no containers")
	case count > MaxContainers:
		return nil, fmt.Errorf("the Pod has %d containers, and the limit for a Slurm Pod is %d", count, MaxContainers)
	case wanted == "":
		c, _ := p.GuessSlurmContainer(role)
		return c, nil
	}
	var names []string
	for _, c := range containers {
		names = append(names, c.Name)
	}
	if _, err := labels.ParseWord(wanted, names); err != nil {
		return nil, fmt.Errorf("%s: %w", annotations.Container, err)
	}
	return &containers[slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, wanted) })], nil
}

// GuessSlurmContainer returns the container that most likely runs Slurm, and whether anything but its position says so. The Pod must have one.
func (p *Pod) GuessSlurmContainer(role slurm.Role) (_ *corev1.Container, recognized bool) {
	containers := p.Containers(len(p.Spec.InitContainers))
	// Webhooks put their sidecars first.
	first := containers[max(0, slices.IndexFunc(containers, func(c *corev1.Container) bool { return !IsHelper(c) }))]
	preferred := kube.DefaultContainer(&p.ObjectMeta, &p.Spec)
	if preferred != nil && IsHelper(preferred) {
		preferred = nil
	}
	if preferred != nil {
		// It wins a tie: Argo's own container has a copy of the step's command in a variable.
		containers = slices.Insert(containers, 0, preferred)
	}
	// In a login Pod, sackd is a sidecar of the container that has the users.
	daemon, isLogin := role.Daemon(), role == slurm.Login
	for _, is := range []func(*corev1.Container) bool{
		Launches,
		func(c *corev1.Container) bool {
			return (c == first || c == preferred) && Mentions(c, gres.VariablePrefix)
		},
		func(c *corev1.Container) bool { return !isLogin && Runs(c, daemon) },
		func(c *corev1.Container) bool {
			return c.Name == "slurm" || isLogin && c.Name == string(role) || !isLogin && c.Name == daemon.Program
		},
		func(c *corev1.Container) bool { return c == preferred },
	} {
		if i := slices.IndexFunc(containers, is); i >= 0 {
			return containers[i], true
		}
	}
	return first, false
}

// OwnedBy reports whether one of the Pod's owners is of a kind.
func (p *Pod) OwnedBy(kind string) bool {
	return slices.ContainsFunc(p.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == kind })
}

// NodeAffinity is empty if the Pod has none.
func (p *Pod) NodeAffinity() *corev1.NodeAffinity {
	return cmp.Or(cmp.Or(p.Spec.Affinity, &corev1.Affinity{}).NodeAffinity, &corev1.NodeAffinity{})
}

// Named is for finding a container in a list.
func Named(name string) func(corev1.Container) bool {
	return func(c corev1.Container) bool { return c.Name == name }
}

// IsSidecar reports whether an init container is a native sidecar.
func IsSidecar(c corev1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// The containers that service meshes inject: Istio, Linkerd, Kuma and Consul.
var (
	meshProxies = []string{"istio-proxy", "linkerd-proxy", "kuma-sidecar", "consul-dataplane"}
	meshSetup   = []string{
		"istio-init", "istio-validation", "linkerd-init", "linkerd-network-validator",
		"kuma-init", "kuma-validation", "consul-connect-inject-init",
	}
)

// IsMeshProxy reports whether a container is a service mesh's proxy.
func IsMeshProxy(c *corev1.Container) bool { return slices.Contains(meshProxies, c.Name) }

// GKE adds a sidecar of this name to serve the Pod's volumes of this CSI driver.
const (
	GCSFuseSidecar = "gke-gcsfuse-sidecar"
	GCSFuseDriver  = "gcsfuse.csi.storage.gke.io"
)

// IsHelper reports whether another webhook has added a container, which so runs nothing of Slurm's.
func IsHelper(c *corev1.Container) bool { return IsMeshProxy(c) || c.Name == GCSFuseSidecar }

// IsMeshSetup reports whether a container sends the Pod's traffic to such a proxy.
func IsMeshSetup(c *corev1.Container) bool { return slices.Contains(meshSetup, c.Name) }
