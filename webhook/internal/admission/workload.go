package admission

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/slurmgate/slurmgate/internal/placement"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/workload"
	"github.com/slurmgate/slurmgate/webhook/internal/inject"
)

// nodeLookupTimeout keeps a slow answer about nodes from costing a workload its other warnings.
const nodeLookupTimeout = time.Second

// checkWorkload tells whoever applies a workload what its Pods will be told, which only their controller would hear.
func (h Handler) checkWorkload(ctx context.Context, request admission.Request) admission.Response {
	object, _ := workload.Read(request.Object.Raw, schema.GroupKind{}) // What is no workload has no template.
	old, _ := workload.Read(request.OldObject.Raw, schema.GroupKind{})
	if object.Unfit != nil && old.Unfit == nil {
		return denied(object.Unfit, object.Warnings)
	}
	// Scaling and deleting must work, even if the configuration has changed under the template.
	if object.Template == nil || bytes.Equal(old.Template, object.Template) {
		return admission.Allowed("").WithWarnings(object.Warnings...)
	}
	scope := h.scopeOf(request)
	scope.Owner = object.Kind
	result, err := inject.Inject(object.Template, h.Config(), scope)
	warnings := slices.Concat(object.Warnings, result.Warnings)
	if err != nil {
		return denied(err, warnings)
	}
	if len(result.Required) > 0 && h.Nodes != nil && h.noNodeMeets(ctx, result.Required) {
		warnings = append(warnings, fmt.Sprintf("no node has %s, so the Pods will stay Pending until one does; slurmgate nodes shows what there is", slurm.JoinList(result.Required)))
	}
	return admission.Allowed("").WithWarnings(warnings...)
}

// noNodeMeets asks for one matching Node's metadata. Workloads are applied seldom, so that is cheaper than a cache.
func (h Handler) noNodeMeets(ctx context.Context, required []placement.Requirement) bool {
	ctx, cancel := context.WithTimeout(ctx, nodeLookupTimeout)
	defer cancel()
	nodes, err := h.Nodes.Resource(corev1.SchemeGroupVersion.WithResource("nodes")).List(ctx, metav1.ListOptions{LabelSelector: slurm.JoinList(required), Limit: 1})
	if err != nil {
		h.Log.Error(err, "cannot tell whether a node matches a workload")
		return false
	}
	return len(nodes.Items) == 0 && nodes.Continue == ""
}
