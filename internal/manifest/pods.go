package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/slurmgate/slurmgate/internal/annotations"
	"github.com/slurmgate/slurmgate/internal/yamldoc"
)

// Pod is a Pod, or a workload's template for one.
type Pod struct {
	JSON []byte
	// Owner names the object, like deployment/login.
	Owner string
	// RoleOnOwner is set if the workload has slurm.role and its template does not.
	RoleOnOwner bool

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

// header is what every object has, in types that cannot fail on a value that is not ours to judge.
type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name         json.RawMessage            `json:"name"`
		GenerateName json.RawMessage            `json:"generateName"`
		Annotations  map[string]json.RawMessage `json:"annotations"`
	} `json:"metadata"`
	Items json.RawMessage `json:"items"`
}

func (h header) hasRole() bool {
	_, ok := h.Metadata.Annotations[annotations.Role]
	return ok
}

// findPods returns the Pods in the object at path.
func findPods(object []byte, path string) ([]Pod, error) {
	h, err := yamldoc.Decode[header](object)
	switch {
	case err != nil:
		return nil, fmt.Errorf("this is not a Kubernetes object: %w", err)
	case h.Kind == "":
		return nil, errors.New("this is not a Kubernetes object: it has no kind")
	case strings.HasSuffix(h.Kind, "List") && h.Items != nil:
		return findPodsInList(h.Items, path+"/items")
	}
	group, _, hasGroup := strings.Cut(h.APIVersion, "/")
	if !hasGroup {
		group = ""
	}
	podPath, ok := podPaths[groupKind{group, h.Kind}]
	if !ok {
		return nil, nil
	}

	name := cmp.Or(string(h.Metadata.Name), string(h.Metadata.GenerateName))
	pod := Pod{JSON: object, Owner: strings.ToLower(h.Kind) + "/" + strings.Trim(name, `"`), path: path + podPath}
	for _, key := range strings.Split(podPath, "/")[1:] {
		fields, _ := yamldoc.Decode[map[string]json.RawMessage](pod.JSON)
		if pod.JSON = fields[key]; pod.JSON == nil {
			return nil, nil // A workload without a template is the API server's to refuse, or a patch.
		}
	}
	template, _ := yamldoc.Decode[header](pod.JSON) // Injection reports what is wrong with it.
	pod.RoleOnOwner = h.hasRole() && !template.hasRole()
	return []Pod{pod}, nil
}

func findPodsInList(list []byte, path string) ([]Pod, error) {
	items, err := yamldoc.Decode[[]json.RawMessage](list)
	if err != nil {
		return nil, fmt.Errorf("items: %w", err)
	}
	var all []Pod
	for i, item := range items {
		pods, err := findPods(item, fmt.Sprintf("%s/%d", path, i))
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", i+1, err)
		}
		all = append(all, pods...)
	}
	return all, nil
}
