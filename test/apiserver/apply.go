package apiserver

import (
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/test/expect"
)

// ApplyFiles applies manifests in order. Their paths start at the root of the repository, such as
// "manifests/base/namespace.yaml" and "manifests/base/relay.yaml".
func (s *Server) ApplyFiles(t testing.TB, paths ...string) {
	t.Helper()
	for _, path := range paths {
		s.Apply(t, expect.ReadFile(t, filepath.Join(s.checkout, path)))
	}
}

// Apply applies YAML documents as an administrator, like kubectl apply --server-side.
func (s *Server) Apply(t testing.TB, manifest string) {
	t.Helper()
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest))
	for {
		var object unstructured.Unstructured
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return
		}
		expect.NoError(t, err)
		if object.Object == nil {
			continue // The document has only comments.
		}
		err = s.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(&object), client.FieldOwner("test"), client.ForceOwnership)
		if err != nil {
			t.Fatalf("applying %s %s: %v", object.GetKind(), object.GetName(), err)
		}
	}
}
