package webhook

import (
	"bytes"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/slurmgate/slurmgate/internal/cli/manifest"
	"github.com/slurmgate/slurmgate/internal/placement"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// nodeLookupTime keeps a slow answer about nodes from costing a workload its other warnings.
const nodeLookupTime = time.Second

// checkWorkload tells whoever applies a workload what its Pods will be told, which only their controller would hear.
func (h handler) checkWorkload(ctx context.Context, request admission.Request) admission.Response {
	template, warnings := templateOf(request.Object.Raw)
	if template == nil {
		return admission.Allowed("")
	}
	// Scaling and deleting must work, even if the configuration has changed under the template.
	if old, _ := templateOf(request.OldObject.Raw); bytes.Equal(old, template) {
		return admission.Allowed("").WithWarnings(warnings...)
	}
	in, err := inject(template, h.config(), h.scopeOf(request))
	if warnings = append(warnings, in.warnings...); err != nil {
		return denied(err, warnings)
	}
	if selector, err := placement.Selector(in.required); err == nil && len(in.required) > 0 && h.anyNode != nil {
		ctx, cancel := context.WithTimeout(ctx, nodeLookupTime)
		defer cancel()
		if found, err := h.anyNode(ctx, selector); err != nil {
			h.log.Error(err, "cannot tell whether a node matches a workload")
		} else if !found {
			warnings = append(warnings, fmt.Sprintf("no node has %s, so the Pods will stay Pending until one does; slurmgate nodes shows what there is", slurm.JoinList(in.required)))
		}
	}
	return admission.Allowed("").WithWarnings(warnings...)
}

// templateOf returns nil for anything that is not a workload.
func templateOf(object []byte) (template []byte, warnings []string) {
	documents, err := manifest.Parse(object)
	if err != nil || len(documents) != 1 || len(documents[0].Pods) != 1 {
		return nil, nil
	}
	return documents[0].Pods[0].JSON, documents[0].Warnings
}

// nodeFinder asks for one matching Node's metadata. Workloads are applied seldom, so that is cheaper than a cache.
func nodeFinder(client metadata.Interface) func(context.Context, k8slabels.Selector) (bool, error) {
	return func(ctx context.Context, selector k8slabels.Selector) (bool, error) {
		nodes, err := client.Resource(corev1.SchemeGroupVersion.WithResource("nodes")).List(ctx, metav1.ListOptions{LabelSelector: selector.String(), Limit: 1})
		return err == nil && (len(nodes.Items) > 0 || nodes.Continue != ""), err
	}
}
