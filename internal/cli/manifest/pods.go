package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"gomodules.xyz/jsonpatch/v2"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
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

type groupKind struct{ group, kind string }

// podPaths has where each of Kubernetes' own kinds keeps its Pod.
var podPaths = map[groupKind]string{
	{"", "Pod"}:                   "",
	{"", "PodTemplate"}:           "/template",
	{"", "ReplicationController"}: "/spec/template",
	{"apps", "DaemonSet"}:         "/spec/template",
	{"apps", "Deployment"}:        "/spec/template",
	{"apps", "ReplicaSet"}:        "/spec/template",
	{"apps", "StatefulSet"}:       "/spec/template",
	{"batch", "Job"}:              "/spec/template",
	{"batch", "CronJob"}:          "/spec/jobTemplate/spec/template",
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
		Name         json.RawMessage            `json:"name"`
		Namespace    json.RawMessage            `json:"namespace"`
		GenerateName json.RawMessage            `json:"generateName"`
		Annotations  map[string]json.RawMessage `json:"annotations"`
	} `json:"metadata"`
	Items json.RawMessage `json:"items"`
}

func hasRole(object []byte) bool {
	h, _ := yamldoc.Decode[header](object) // Injection reports what is wrong with a template.
	_, ok := h.Metadata.Annotations[annotations.Role]
	return ok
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
	}
	group, _, hasGroup := strings.Cut(h.APIVersion, "/")
	if !hasGroup {
		group = ""
	}
	name := cmp.Or(string(h.Metadata.Name), string(h.Metadata.GenerateName))
	owner := strings.ToLower(h.Kind) + "/" + strings.Trim(name, `"`)
	podPath, ok := podPaths[groupKind{group, h.Kind}]
	if !ok {
		if roleKey.Match(object) {
			d.Warnings = append(d.Warnings, fmt.Sprintf("%s: it mentions %s but passes through, because %s of %s is not one of Kubernetes' own workloads",
				owner, annotations.Role, h.Kind, h.APIVersion))
		}
		return nil
	}

	pod := Pod{JSON: object, Owner: owner, path: path + podPath}
	misplaced := ""
	for _, key := range strings.Split(podPath, "/")[1:] {
		fields, _ := yamldoc.Decode[map[string]json.RawMessage](pod.JSON)
		pod.JSON = fields[key]
		if key == "jobTemplate" && hasRole(pod.JSON) {
			misplaced = "the Job template"
		}
		if pod.JSON == nil {
			return nil // A workload without a template is the API server's to refuse, or a patch.
		}
	}
	if hasRole(object) {
		misplaced = "the workload"
	}
	if misplaced != "" && !hasRole(pod.JSON) {
		d.Warnings = append(d.Warnings, fmt.Sprintf("%s: %s is on %s, where it has no effect; move it to the Pod template", owner, annotations.Role, misplaced))
	}
	if podPath != "" {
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
