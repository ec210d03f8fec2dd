package inject

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// fallbackUser is the gate image's own, for another image in a Pod that forbids root.
const fallbackUser = 65532

// completeContainers fills in what the injected containers leave open, in such a
// way that they change neither the Pod's QoS class and quota nor its Pod Security level.
func completeContainers(in *Input, plan *Plan) error {
	own := in.Pod.Containers(0)
	for _, phase := range [][]corev1.Container{plan.BeforeGate, plan.Gate, plan.AfterGate, plan.Last} {
		for i := range phase {
			c := &phase[i]
			if slices.ContainsFunc(own, func(other *corev1.Container) bool { return other.Name == c.Name }) {
				return fmt.Errorf("the Pod has a container named %s, which slurmgate needs for its own; rename it", c.Name)
			}
			applyDefaults(in, c, plan.Config)
		}
	}
	return nil
}

func applyDefaults(in *Input, c *corev1.Container, config configSource) {
	switch {
	case !isUnset(c.Resources):
	case podspec.IsSidecar(*c):
		c.Resources = sidecarResources(in, in.Config.SidecarResources, sidecarShare)
	default:
		c.Resources = initResources(in)
	}
	if c.SecurityContext == nil {
		c.SecurityContext = securityContext(in, c.Image, config)
	}
}

func isUnset(r corev1.ResourceRequirements) bool {
	return len(r.Requests)+len(r.Limits)+len(r.Claims) == 0
}

// initResources returns the CPU and the memory of the Pod's largest container.
// Init containers run before the others, so those are reserved already.
func initResources(in *Input) corev1.ResourceRequirements {
	// An admin's figures could exceed the budget of a Pod that sets one.
	if !isUnset(in.Config.Resources) && in.Pod.Spec.Resources == nil {
		return in.Config.Resources
	}
	taken := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		// Request and limit come from one container, so they keep a ratio that the namespace allows.
		largest := slices.MaxFunc(in.Pod.Spec.Containers, func(a, b corev1.Container) int {
			return cmp.Or(
				compare(requestOf(a, name), requestOf(b, name)),
				compare(a.Resources.Limits[name], b.Resources.Limits[name]))
		})
		if request, ok := largest.Resources.Requests[name]; ok {
			taken.Requests[name] = request
		}
		if limit, ok := largest.Resources.Limits[name]; ok {
			taken.Requests[name], taken.Limits[name] = requestOf(largest, name), limit
		}
	}
	return taken
}

// sidecarShare is enough for the munged or sackd of a worker or a login Pod.
var sidecarShare = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("64Mi")}

// sidecarResources returns the configured ones, or else a share of whatever the Slurm container
// requests or limits. A sidecar runs beside it, so this adds to the Pod's total.
func sidecarResources(in *Input, configured corev1.ResourceRequirements, shares corev1.ResourceList) corev1.ResourceRequirements {
	if in.Pod.Spec.Resources != nil {
		return corev1.ResourceRequirements{}
	}
	if !isUnset(configured) {
		return configured
	}
	taken := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for name, share := range shares {
		if _, limited := in.Main.Resources.Limits[name]; limited {
			taken.Requests[name], taken.Limits[name] = share, share
		} else if _, requested := in.Main.Resources.Requests[name]; requested {
			taken.Requests[name] = share
		}
	}
	return taken
}

// requestOf applies the API server's default, which a workload's template has not had yet.
func requestOf(c corev1.Container, name corev1.ResourceName) resource.Quantity {
	if request, ok := c.Resources.Requests[name]; ok {
		return request
	}
	return c.Resources.Limits[name]
}

func compare(a, b resource.Quantity) int { return a.Cmp(b) }

// securityContext meets Pod Security "restricted" wherever the Pod does. It
// takes the Slurm container's user, who is the one sure to be allowed in the
// namespace and to be able to read slurm.conf.
func securityContext(in *Input, image string, config configSource) *corev1.SecurityContext {
	pod := cmp.Or(in.Pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	main := cmp.Or(in.Main.SecurityContext, &corev1.SecurityContext{})
	context := &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		RunAsUser:                main.RunAsUser,
		RunAsGroup:               main.RunAsGroup,
		SELinuxOptions:           main.SELinuxOptions,
	}
	if pod.SeccompProfile == nil {
		context.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	}

	user := cmp.Or(main.RunAsUser, pod.RunAsUser)
	rootForbidden := *cmp.Or(main.RunAsNonRoot, pod.RunAsNonRoot, new(false))
	switch {
	case user != nil:
		context.RunAsNonRoot = new(*user != 0)
	case !rootForbidden && pod.FSGroup == nil && onlyRootReads(in, config):
		context.RunAsUser, context.RunAsNonRoot = new(int64(0)), new(false)
	case image == in.Config.Image, image == in.Config.WorkersImage, image == in.Main.Image && rootForbidden:
		// The image's own user is known not to be root.
		context.RunAsNonRoot = new(true)
	case rootForbidden || pod.RunAsNonRoot != nil && *pod.RunAsNonRoot:
		context.RunAsUser, context.RunAsNonRoot = new(int64(fallbackUser)), new(true)
	}
	return context
}

// onlyRootReads reports whether a file mode keeps other users from part of the configuration.
func onlyRootReads(in *Input, config configSource) bool {
	var modes []*int32
	for _, mount := range config.mounts {
		var items []corev1.KeyToPath
		switch source, _ := in.Pod.Volume(mount.Name); {
		case source.ConfigMap != nil:
			modes, items = append(modes, source.ConfigMap.DefaultMode), source.ConfigMap.Items
		case source.Secret != nil:
			modes, items = append(modes, source.Secret.DefaultMode), source.Secret.Items
		case source.Projected != nil:
			modes = append(modes, source.Projected.DefaultMode)
			for _, projection := range podspec.Projections(source) {
				items = append(items, projection.Items...)
			}
			// These are often projected beside slurm.conf, and the gate need not be root for what it never reads.
			items = slices.DeleteFunc(items, func(item corev1.KeyToPath) bool {
				return slices.Contains([]string{".key", ".jwks"}, path.Ext(item.Path)) || path.Base(item.Path) == "slurmdbd.conf"
			})
		}
		for _, item := range items {
			modes = append(modes, item.Mode)
		}
	}
	return slices.ContainsFunc(modes, func(mode *int32) bool { return mode != nil && *mode&0o004 == 0 })
}
