// Package webhook turns a Pod's slurm.* annotations into an init container,
// its volumes and a placement.
//
// Inject decides, from nothing but the Pod and a Config. Serve puts it behind
// the API server.
package webhook

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/placement"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/webhook/internal/patch"
)

// Result is what to do to a Pod, and what to tell its author.
type Result struct {
	// Patch holds only add operations. It is empty for a Pod that is left alone.
	Patch    []jsonpatch.Operation
	Warnings []string
}

// Inject works out the change to a Pod or a Pod template, given as JSON. An
// error is the reason to refuse the Pod; there may be warnings with it, but never a patch.
func Inject(pod []byte, config *Config) (Result, error) {
	in, err := inject(pod, config, scope{})
	return Result{Patch: in.patch, Warnings: in.warnings}, err
}

// scope is what only a server knows about a Pod.
type scope struct {
	// namespace is the request's. Without one, the Pod's own holds.
	namespace string
	// unrelayed is set where the relay does not look.
	unrelayed bool
}

// inject returns its work also with an error.
func inject(pod []byte, config *Config, scope scope) (*injection, error) {
	decoded, err := decodePod(pod)
	scope.namespace = cmp.Or(scope.namespace, decoded.Namespace, metav1.NamespaceDefault)
	in := &injection{pod: &decoded, config: config, scope: scope}
	if err != nil {
		return in, fmt.Errorf("the Pod cannot be read: %w", err)
	}
	if in.skip() {
		in.request.Role, _ = slurm.ParseRole(decoded.Annotations[annotations.Role]) // Only metrics ask for it.
		return in, nil
	}
	if err = in.run(); err != nil {
		in.patch = nil
	}
	return in, err
}

const spec patch.Path = "/spec"

// injection is the work on one Pod. The Pod itself is never changed.
type injection struct {
	pod     *corev1.PodTemplateSpec
	config  *Config
	scope   scope
	request annotations.Request
	// main is the container that runs Slurm.
	main *corev1.Container

	// volumes and mounts are what the Pod and its own containers gain.
	volumes []corev1.Volume
	mounts  map[*corev1.Container][]corev1.VolumeMount
	// facts are the variables that the Slurm container gains.
	facts []corev1.EnvVar

	// required is what the annotations and the role demand of a node.
	required []placement.Requirement

	patch    patch.Patch
	warnings []string
}

func (in *injection) warn(format string, args ...any) {
	in.warnings = append(in.warnings, fmt.Sprintf(format, args...))
}

// skip reports whether the Pod is to be left alone.
func (in *injection) skip() bool {
	pod := in.pod
	switch unfit := annotations.Unfit(pod.Annotations, &pod.Spec); {
	case !annotations.Enabled(pod.Annotations):
		if keys := slices.DeleteFunc(annotations.Ours(pod.Annotations), func(key string) bool { return key == annotations.Role }); len(keys) > 0 {
			in.warn("without %s nothing is injected, and these have no effect: %s", annotations.Role, strings.Join(keys, ", "))
		}
	case slices.ContainsFunc(pod.Spec.InitContainers, named(api.GateName)):
	case !in.config.namespaces.include(in.scope.namespace):
		in.warn("%s is ignored: slurmgate's configuration does not list the namespace %s", annotations.Role, in.scope.namespace)
	case unfit != "":
		in.warn("%s is ignored: %s", annotations.Role, unfit)
	default:
		return false
	}
	return true
}

func (in *injection) run() (err error) {
	in.request, err = annotations.Parse(in.pod.Annotations, in.config.catalog)
	in.warnings = in.request.Warnings
	if err != nil {
		return err
	}
	if in.main, err = in.slurmContainer(); err != nil {
		return err
	}
	return errors.Join(in.label(), in.addGate(), in.place())
}

// slurmContainer returns the container that runs Slurm.
func (in *injection) slurmContainer() (*corev1.Container, error) {
	containers, wanted := in.pod.Spec.Containers, in.request.Container
	if len(containers) == 0 {
		return nil, errors.New("the Pod has no containers")
	}
	if wanted == "" {
		// Some meshes put their proxy first.
		return &containers[max(0, slices.IndexFunc(containers, func(c corev1.Container) bool { return !isMeshProxy(&c) }))], nil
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

func (in *injection) label() error {
	key, role := string(labels.Role), string(in.request.Role)
	if own, ok := in.pod.Labels[key]; ok && own != role {
		return fmt.Errorf("the label %s is %.80q, but %s says %s; remove the label", key, own, annotations.Role, role)
	}
	patch.Merge(&in.patch, "/metadata/labels", in.pod.Labels, map[string]string{key: role})
	return nil
}

func (in *injection) ownedBy(kind string) bool {
	return slices.ContainsFunc(in.pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == kind })
}

func named(name string) func(corev1.Container) bool {
	return func(c corev1.Container) bool { return c.Name == name }
}
