package webhook

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// handler answers the API server. It makes no call of its own, so it cannot be slow.
type handler struct {
	config func() *Config
	// relayed are the relay's namespaces; none for all.
	relayed []string
}

func (h handler) Handle(_ context.Context, request admission.Request) admission.Response {
	// The manifest sends nothing else, but containers cannot be added to a Pod that exists.
	if request.Operation != admissionv1.Create || request.Kind.Group != "" || request.Kind.Kind != "Pod" || request.SubResource != "" {
		return admission.Allowed("")
	}
	result, err := inject(request.Object.Raw, h.config(), scope{unrelayed: len(h.relayed) > 0 && !slices.Contains(h.relayed, request.Namespace)})
	if err != nil {
		return admission.Denied(strings.ReplaceAll(err.Error(), "\n", ". ")).WithWarnings(result.Warnings...)
	}
	return admission.Patched("", result.Patch...).WithWarnings(result.Warnings...)
}
