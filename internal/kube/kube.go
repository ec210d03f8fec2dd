// Package kube holds what slurmgate's controllers share.
package kube

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Kinds says of each kind whether it has namespaces.
type Kinds map[schema.GroupVersionKind]meta.RESTScope

// Knowing returns a manager's MapperProvider for a fixed set of kinds. It needs
// no discovery, so a controller starts while the API server is away or a CRD is
// not there yet, and catches up by itself.
func Knowing(kinds Kinds) func(*rest.Config, *http.Client) (meta.RESTMapper, error) {
	mapper := meta.NewDefaultRESTMapper(nil)
	for kind, scope := range kinds {
		mapper.Add(kind, scope)
		// A cache of several namespaces asks for the list's kind.
		mapper.Add(kind.GroupVersion().WithKind(kind.Kind+"List"), scope)
	}
	return func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return mapper, nil }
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
		if len(validation.IsDNS1123Label(name)) > 0 {
			return nil, fmt.Errorf("%.80q cannot be a namespace's name", name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
