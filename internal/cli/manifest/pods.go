package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/workload"
	"github.com/slurmgate/slurmgate/internal/yamldoc"
)

// Pod is a Pod, or a workload's template for one.
type Pod struct {
	JSON []byte
	// Owner names the object, like deployment/login.
	Owner string

	// path is the JSON pointer to the Pod in its document.
	path string
}

type objectType struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// maxTypeLength is that of the longest group, version and kind that Kubernetes allows.
const maxTypeLength = 253 + 1 + 63 + 63

// header is what every object has. Its raw fields leave validation to the API server.
type header struct {
	objectType
	Metadata struct {
		Namespace json.RawMessage `json:"namespace"`
	} `json:"metadata"`
	Items json.RawMessage `json:"items"`
}

// findPods adds the Pods in the object at path. An object that names no type has the implied one, as in kubectl.
func (d *Document) findPods(object []byte, path string, implied objectType) error {
	h, err := yamldoc.Decode[header](object)
	if h.objectType == (objectType{}) && object[0] == '{' {
		h.objectType = implied
		d.itemTypes = append(d.itemTypes, jsonpatch.NewOperation("add", path+"/apiVersion", h.APIVersion), jsonpatch.NewOperation("add", path+"/kind", h.Kind))
	}
	switch {
	case err != nil:
		return fmt.Errorf("this is not a Kubernetes object: %w", err)
	case h.Kind == "":
		return errors.New("this is not a Kubernetes object: it has no kind")
	case len(h.APIVersion)+len(h.Kind) > maxTypeLength:
		return fmt.Errorf("this is not a Kubernetes object: its apiVersion and kind have more than %d characters", maxTypeLength)
	case strings.HasSuffix(h.Kind, "List") && h.Items != nil:
		return d.findPodsInList(h.Items, path+"/items", objectType{h.APIVersion, strings.TrimSuffix(h.Kind, "List")})
	case h.objectType == objectType{"v1", "ConfigMap"}:
		configMap := &corev1.ConfigMap{}
		_ = json.Unmarshal(object, configMap) // A field of the wrong type is the API server's to refuse; the others are read.
		d.ConfigMaps = append(d.ConfigMaps, configMap)
	}
	w, err := workload.Read(object, schema.FromAPIVersionAndKind(h.APIVersion, h.Kind).GroupKind())
	if err != nil {
		return fmt.Errorf("this is not a Kubernetes object: %w", err)
	}
	if w.Unfit != nil {
		return w.Unfit
	}
	if !w.Known && roleKey.Match(object) {
		w.Warnings = append(w.Warnings, fmt.Sprintf("%s: it mentions %s but passes through, because %s of %s is not one of Kubernetes' own workloads",
			w.Name, annotations.Role, h.Kind, h.APIVersion))
	}
	d.Warnings = append(d.Warnings, w.Warnings...)
	if w.Template == nil {
		return nil // A workload without a template is the API server's to refuse, or a patch.
	}
	pod := Pod{JSON: w.Template, Owner: w.Name, path: path + w.Path}
	if w.Path != "" {
		// Injection depends on these two, which the template's Pods will have.
		pod.JSON = withMetadata(pod.JSON, "ownerReferences", fmt.Appendf(nil, `[{"kind":%q}]`, h.Kind))
		pod.JSON = withMetadata(pod.JSON, "namespace", h.Metadata.Namespace)
	}
	d.Pods = append(d.Pods, pod)
	return nil
}

// In returns the Pod as it would be created by kubectl -n, which is only for objects that name no namespace.
func (p Pod) In(namespace string) []byte {
	if h, _ := yamldoc.Decode[header](p.JSON); h.Metadata.Namespace != nil || namespace == "" {
		return p.JSON
	}
	quoted, _ := json.Marshal(namespace) // Any string can be encoded.
	return withMetadata(p.JSON, "namespace", quoted)
}

// withMetadata sets a field of a template's metadata. One that has none has no annotations either, and stays as it is.
func withMetadata(template []byte, field string, value json.RawMessage) []byte {
	if value == nil {
		return template
	}
	changed, err := applyJSON(template, []jsonpatch.Operation{jsonpatch.NewOperation("add", "/metadata/"+field, value)})
	if err != nil {
		return template
	}
	return changed
}

// roleKey finds the annotation at any depth of an object in JSON.
var roleKey = regexp.MustCompile(regexp.QuoteMeta(`"`+annotations.Role+`"`) + `\s*:`)

func (d *Document) findPodsInList(list []byte, path string, itemType objectType) error {
	items, err := yamldoc.Decode[[]json.RawMessage](list)
	if err != nil {
		return fmt.Errorf("items: %w", err)
	}
	for i, item := range items {
		if err := d.findPods(item, fmt.Sprintf("%s/%d", path, i), itemType); err != nil {
			return fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return nil
}
