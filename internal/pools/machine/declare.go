package machine

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"
)

// Autoscaler is one that takes a pool's labels from its cloud, or from an object.
type Autoscaler string

// The autoscalers.
const (
	AWS        Autoscaler = "aws"
	Azure      Autoscaler = "azure"
	ClusterAPI Autoscaler = "cluster-api"
	Karpenter  Autoscaler = "karpenter"
)

// Autoscalers lists them.
var Autoscalers = []Autoscaler{AWS, Azure, ClusterAPI, Karpenter}

// Tags returns those of an AWS Auto Scaling group or an Azure scale set.
func (m Machine) Tags(cloud Autoscaler) (map[string]string, error) {
	const mostTags = 50
	longestKey, escape := 128, strings.NewReplacer()
	if cloud == Azure {
		longestKey, escape = 512, strings.NewReplacer("/", "_", "_", "~2")
	}
	tags := map[string]string{}
	add := func(kind, name, value string) {
		tags[escape.Replace("k8s.io/cluster-autoscaler/node-template/"+kind+"/"+name)] = value
	}
	for key, value := range m.AllLabels() {
		add("label", key, value)
	}
	for name, amount := range m.GPUs {
		add("resources", string(name), amount.String())
	}
	want := len(tags) + len(m.Taints)
	for _, taint := range m.Taints {
		add("taint", taint.Key, taint.Value+":"+string(taint.Effect))
	}
	for key := range tags {
		if len(key) > longestKey {
			return nil, fmt.Errorf("the tag %s is longer than the %d characters that %s takes", key, longestKey, cloud)
		}
	}
	switch {
	case len(tags) < want:
		return nil, fmt.Errorf("two taints have one key, and %s has one tag for each key", cloud)
	case len(tags) > mostTags:
		return nil, fmt.Errorf("that makes %d tags, and %s takes %d", len(tags), cloud, mostTags)
	}
	return tags, nil
}

// Patch is a merge patch for the object that describes a pool.
type Patch struct {
	Metadata metadata `json:"metadata,omitzero"`
	Spec     struct {
		Template struct {
			Metadata metadata `json:"metadata"`
			Spec     struct {
				Taints []corev1.Taint `json:"taints"`
			} `json:"spec,omitzero"`
		} `json:"template"`
	} `json:"spec,omitzero"`
}

type metadata struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// MachineDeployment returns the patch for Cluster API's.
func (m Machine) MachineDeployment() (p Patch) {
	const prefix = "capacity.cluster-autoscaler.kubernetes.io/"
	annotations := map[string]string{prefix + "labels": k8slabels.Set(m.AllLabels()).String()}
	if len(m.Taints) > 0 {
		annotations[prefix+"taints"] = JoinTaints(m.Taints)
	}
	for name, amount := range m.GPUs {
		annotations[prefix+"gpu-type"], annotations[prefix+"gpu-count"] = string(name), amount.String()
	}
	p.Metadata.Annotations = annotations
	return p
}

// NodePool returns the patch for Karpenter's, which knows each instance type's GPUs by itself.
func (m Machine) NodePool() (p Patch) {
	p.Spec.Template.Metadata.Labels, p.Spec.Template.Spec.Taints = m.AllLabels(), m.Taints
	return p
}
