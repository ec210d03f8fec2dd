package health

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Trim drops all of a Node's labels, annotations, taints and status that Read does not need. What is left changes only with its health.
func (t Table) Trim(node *corev1.Node) {
	keep := func(all map[string]string, wanted func(key, value string) bool) (kept map[string]string) {
		for key, value := range all {
			if wanted(key, value) {
				if kept == nil {
					kept = map[string]string{}
				}
				kept[key] = value
			}
		}
		return kept
	}
	node.Labels = keep(node.Labels, func(key, value string) bool {
		_, bad := t.find(label, key, value)
		return bad || key == nodePoolLabel || key == googleStartLabel
	})
	node.Annotations = keep(node.Annotations, func(key, _ string) bool { return key == api.IgnoreHealthAnnotation || key == api.MaintenanceAnnotation })
	var taints []corev1.Taint
	for _, each := range node.Spec.Taints {
		if _, bad := t.find(taint, each.Key, each.Value); bad {
			taints = append(taints, each)
		}
	}
	var conditions []corev1.NodeCondition
	for _, c := range node.Status.Conditions {
		if c.LastHeartbeatTime = (metav1.Time{}); t.matters(c) || c.Type == azureEvent && c.Status == corev1.ConditionTrue {
			conditions = append(conditions, c)
		}
	}
	node.Spec.Taints, node.Status = taints, corev1.NodeStatus{Conditions: conditions}
}

// Read returns the health of each Node, by name.
func (t Table) Read(nodes []corev1.Node, now time.Time) map[string]lifecycle.Health {
	all, repairing := make(map[string]lifecycle.Health, len(nodes)), poolsInRepair(nodes)
	for i := range nodes {
		node := &nodes[i]
		h := lifecycle.Health{Known: true, Ignores: t.ignoredOn(node).match}
		t.addSignals(&h, node)
		addSchedule(&h, node)
		if repairing[node.Labels[nodePoolLabel]] {
			addRepair(&h, node, now)
		}
		all[node.Name] = h
	}
	return all
}

func (t Table) ignoredOn(node *corev1.Node) patterns {
	own := slurm.SplitList(strings.ToLower(node.Annotations[api.IgnoreHealthAnnotation]))
	if slices.Contains(own, "true") {
		return patterns{"*"}
	}
	return slices.Concat(t.removed, own)
}

func (t Table) addSignals(h *lifecycle.Health, node *corev1.Node) {
	add := func(s source, name, value, reason, message string) (bad bool) {
		r, bad := t.find(s, name, value)
		switch signal := lifecycle.NewSignal(name, reason, message); {
		case !bad || h.Ignores(name):
		case r.effect == ends:
			h.Ending = signal
		default:
			h.Faults = append(h.Faults, lifecycle.Fault{Signal: signal, Reason: api.NodeFault, OfGPUs: r.effect == sickensGPUs})
		}
		return bad
	}
	for _, c := range node.Status.Conditions {
		if name := string(c.Type); !add(condition, name, string(c.Status), c.Reason, c.Message) && t.matters(c) {
			h.Unknown = append(h.Unknown, name)
		}
	}
	for _, each := range node.Spec.Taints {
		add(taint, each.Key, each.Value, "taint", each.Value)
	}
	for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
		add(label, key, node.Labels[key], "label", node.Labels[key])
	}
}

// WithDevices adds what the kubelet says of a container's own devices.
func WithDevices(h lifecycle.Health, resources []corev1.ResourceStatus) lifecycle.Health {
	for _, resource := range resources {
		name := string(resource.Name)
		for _, device := range resource.Resources {
			switch {
			case h.IsIgnored(name):
			case device.Health == corev1.ResourceHealthStatusUnknown:
				h.Unknown = append(slices.Clip(h.Unknown), name)
			case device.Health == corev1.ResourceHealthStatusUnhealthy:
				message := "the device is unhealthy"
				if device.Message != nil {
					message = *device.Message
				}
				h.Faults = append(slices.Clip(h.Faults), lifecycle.Fault{Signal: lifecycle.NewSignal(name, string(device.ResourceID), message), Reason: api.DeviceFault})
			}
		}
	}
	return h
}
