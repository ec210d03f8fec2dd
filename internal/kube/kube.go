// Package kube holds what slurmgate's clients of Kubernetes share.
package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/cache"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Trimming makes a cache's transform from a function that empties what is not needed.
func Trimming[T any](trim func(*T)) cache.TransformFunc {
	return func(object any) (any, error) {
		if typed, ok := object.(*T); ok {
			trim(typed)
		}
		return object, nil
	}
}

// Identity returns as much of an object's metadata as tells it, and its version, from any other.
func Identity(object metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(), ResourceVersion: object.GetResourceVersion()}
}

// ParseNamespaces checks the values of a flag, and returns each once.
func ParseNamespaces(values []string) ([]string, error) {
	names := slurm.SplitList(strings.Join(values, ","))
	for _, name := range names {
		if err := CheckNamespace(name); err != nil {
			return nil, err
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// CheckNamespace returns an error unless a namespace could have the name.
func CheckNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%.80q cannot be a namespace's name; use lower-case letters, digits and dashes", name)
	}
	return nil
}

// IsReady reports whether a Pod is ready, and is not on its way out.
func IsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// ShortHostname returns the host name in a Pod, without its domain.
func ShortHostname(pod *corev1.Pod) string {
	host := cmp.Or(pod.Spec.Hostname, pod.Name)
	if pod.Spec.HostNetwork {
		host = pod.Spec.NodeName
	}
	name, _, _ := strings.Cut(host, ".")
	return name
}
