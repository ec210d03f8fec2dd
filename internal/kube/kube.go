// Package kube holds what slurmgate's clients of Kubernetes share.
package kube

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Kinds says of each kind whether it has namespaces.
type Kinds map[schema.GroupVersionKind]meta.RESTScope

// StaticRESTMapper returns a manager's MapperProvider for a fixed set of kinds. It needs
// no discovery, so a controller starts while the API server is away or a CRD is
// not there yet, and catches up by itself.
func StaticRESTMapper(kinds Kinds) func(*rest.Config, *http.Client) (meta.RESTMapper, error) {
	mapper := meta.NewDefaultRESTMapper(nil)
	for kind, scope := range kinds {
		mapper.Add(kind, scope)
		// A cache of several namespaces asks for the list's kind.
		mapper.Add(kind.GroupVersion().WithKind(kind.Kind+"List"), scope)
	}
	return func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return mapper, nil }
}

// ControllerOptions returns the options of a controller that outlasts a missing role or
// CRD, logging what it lacks, and is back within seconds of its arrival.
func ControllerOptions() controller.Options {
	return controller.Options{
		CacheSyncTimeout: math.MaxInt64,
		RateLimiter:      Retries[reconcile.Request](),
		// A process may start it again.
		SkipNameValidation: new(true),
	}
}

// Retries paces the tries at work that fails.
func Retries[T comparable]() workqueue.TypedRateLimiter[T] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[T](100*time.Millisecond, 10*time.Second)
}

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
