// Package workload finds the Pod template in Kubernetes' own kinds of workload.
package workload

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/yamldoc"
)

// templatePaths has where each kind keeps its Pod, as a JSON pointer.
var templatePaths = map[schema.GroupKind]string{
	{Kind: "Pod"}:                        "",
	{Kind: "PodTemplate"}:                "/template",
	{Kind: "ReplicationController"}:      "/spec/template",
	{Group: "apps", Kind: "DaemonSet"}:   "/spec/template",
	{Group: "apps", Kind: "Deployment"}:  "/spec/template",
	{Group: "apps", Kind: "ReplicaSet"}:  "/spec/template",
	{Group: "apps", Kind: "StatefulSet"}: "/spec/template",
	{Group: "batch", Kind: "Job"}:        "/spec/template",
	{Group: "batch", Kind: "CronJob"}:    "/spec/jobTemplate/spec/template",
}

// Object is what injection needs of a workload.
type Object struct {
	Kind string
	// Name is like deployment/login.
	Name string
	// Known is false for a kind that is not one of Kubernetes' own workloads.
	Known bool
	// Template is at Path, and is nil if there is none. That of a Pod is the Pod.
	Template []byte
	Path     string
	// Warnings tell of annotations that have no effect where they are.
	Warnings []string
	// Unfit is why the workload cannot do what its template asks for.
	Unfit error
}

// header leaves out all that is not needed, so that reading it allocates little whatever the object holds.
type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name         json.RawMessage `json:"name"`
		GenerateName json.RawMessage `json:"generateName"`
		Annotations  struct {
			Role           json.RawMessage `json:"slurm.role"`
			MaxUnavailable json.RawMessage `json:"slurm.max-unavailable"`
			Elastic        json.RawMessage `json:"slurm.elastic"`
		} `json:"annotations"`
		OwnerReferences json.RawMessage `json:"ownerReferences"`
	} `json:"metadata"`
}

type fields struct {
	Spec        json.RawMessage `json:"spec"`
	Template    json.RawMessage `json:"template"`
	JobTemplate json.RawMessage `json:"jobTemplate"`
}

type statefulSet struct {
	Spec struct {
		PodManagementPolicy string `json:"podManagementPolicy"`
		UpdateStrategy      struct {
			Type string `json:"type"`
		} `json:"updateStrategy"`
	} `json:"spec"`
}

// Read reads an object in JSON. One that names no kind, as an item of a list need not, has the implied kind.
func Read(content []byte, implied schema.GroupKind) (Object, error) {
	h, err := yamldoc.Decode[header](content)
	if err != nil {
		return Object{}, err
	}
	kind := cmp.Or(schema.FromAPIVersionAndKind(h.APIVersion, h.Kind).GroupKind(), implied)
	name := cmp.Or(string(h.Metadata.Name), string(h.Metadata.GenerateName))
	o := Object{Kind: kind.Kind, Name: fmt.Sprintf("%s/%.253s", strings.ToLower(kind.Kind), strings.Trim(name, `"`))}
	o.Path, o.Known = templatePaths[kind]
	if !o.Known {
		return o, nil
	}
	whole := content
	// misplaced is the innermost holder of a slurm.role, until the template turns out to have one too.
	misplaced := ""
	if h.Metadata.Annotations.Role != nil && o.Path != "" {
		misplaced = "workload"
	}
	for _, key := range strings.Split(o.Path, "/")[1:] {
		f, _ := yamldoc.Decode[fields](content) // Injection, or the API server, reports what else is wrong.
		content = map[string][]byte{"spec": f.Spec, "template": f.Template, "jobTemplate": f.JobTemplate}[key]
		if key == "jobTemplate" && hasRole(content) {
			misplaced = "Job template"
		}
	}
	if content != nil && misplaced != "" && !hasRole(content) {
		o.Warnings = []string{fmt.Sprintf("%s: %s is on the %s, where it has no effect; move it to the Pod template", o.Name, annotations.Role, misplaced)}
	}
	o.Template = content
	o.checkRollout(whole)
	o.checkElastic(whole)
	return o, nil
}

// checkRollout warns of a slurm.max-unavailable on Pods that the worker controller will not roll.
func (o *Object) checkRollout(content []byte) {
	// A Pod that has an owner was checked as that owner's template.
	pod, _ := yamldoc.Decode[header](o.Template) // Injection reports what cannot be read.
	if strings.Trim(string(pod.Metadata.Annotations.MaxUnavailable), `" `) == "" || pod.Metadata.OwnerReferences != nil {
		return
	}
	set, _ := yamldoc.Decode[statefulSet](content) // What cannot be read is not OnDelete.
	why := "it is only for a StatefulSet whose spec.updateStrategy.type is OnDelete; use one, or remove it"
	if o.Kind == "StatefulSet" {
		why = "Kubernetes rolls this StatefulSet by itself; set spec.updateStrategy.type to OnDelete"
	}
	if o.Kind != "StatefulSet" || set.Spec.UpdateStrategy.Type != "OnDelete" {
		o.Warnings = append(o.Warnings, fmt.Sprintf("%s: %s has no effect: %s", o.Name, annotations.MaxUnavailable, why))
	}
}

// checkElastic is for what only a StatefulSet says. A sleeping Pod is never ready, so one that waits for that would stop at the first.
func (o *Object) checkElastic(content []byte) {
	pod, _ := yamldoc.Decode[header](o.Template) // Injection reports what cannot be read.
	if o.Kind != "StatefulSet" || pod.Metadata.Annotations.Role == nil || !annotations.SaysYes(strings.Trim(string(pod.Metadata.Annotations.Elastic), `"`)) {
		return
	}
	set, _ := yamldoc.Decode[statefulSet](content) // What cannot be read has neither.
	var needs []string
	if set.Spec.PodManagementPolicy != "Parallel" {
		needs = append(needs, "podManagementPolicy: Parallel")
	}
	if set.Spec.UpdateStrategy.Type != "OnDelete" {
		needs = append(needs, "updateStrategy: {type: OnDelete}")
	}
	if len(needs) > 0 {
		o.Unfit = fmt.Errorf("%s: a sleeping Pod is never ready, so %s would wait for ever; set %s", annotations.Elastic, o.Name, strings.Join(needs, " and "))
	}
}

func hasRole(content []byte) bool {
	h, _ := yamldoc.Decode[header](content) // What cannot be read has none.
	return h.Metadata.Annotations.Role != nil
}
