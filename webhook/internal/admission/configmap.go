package admission

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/slurmgate/slurmgate/internal/configcheck"
)

// checkConfigMap tells whoever applies Slurm's configuration what Slurm would refuse. It makes no call of its own.
func (h Handler) checkConfigMap(_ context.Context, request admission.Request) admission.Response {
	var object, old corev1.ConfigMap
	// The API server has decoded both before. What is missing or no ConfigMap has no files.
	_ = json.Unmarshal(request.Object.Raw, &object)
	_ = json.Unmarshal(request.OldObject.Raw, &old)

	var use configcheck.Use
	if h.ConfigMaps != nil {
		use = h.ConfigMaps.Use(request.Namespace, object.Name)
	}
	verdict := configcheck.AdmitEdit(&old, &object, use)
	if verdict.Refusal != nil {
		return denied(verdict.Refusal, verdict.Warnings)
	}
	return admission.Allowed("").WithWarnings(verdict.Warnings...)
}
