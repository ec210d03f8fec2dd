package webhook

import (
	"context"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// handler answers the API server. It makes no call of its own, so it cannot be slow.
type handler struct{ config func() *Config }

func (h handler) Handle(_ context.Context, request admission.Request) admission.Response {
	// The manifest sends nothing else, but containers cannot be added to a Pod that exists.
	if request.Operation != admissionv1.Create || request.Kind.Group != "" || request.Kind.Kind != "Pod" || request.SubResource != "" {
		return admission.Allowed("")
	}
	result, err := Inject(request.Object.Raw, h.config())
	if err != nil {
		return admission.Denied(strings.ReplaceAll(err.Error(), "\n", ". ")).WithWarnings(result.Warnings...)
	}
	return admission.Patched("", result.Patch...).WithWarnings(result.Warnings...)
}
