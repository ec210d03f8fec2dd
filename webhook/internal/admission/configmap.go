package admission

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/configcheck"
)

// checkConfigMap tells whoever applies a slurm.conf what Slurm would refuse.
func checkConfigMap(_ context.Context, request admission.Request) admission.Response {
	var object, old corev1.ConfigMap
	// The API server has decoded both before. What is missing or no ConfigMap has no slurm.conf.
	_ = json.Unmarshal(request.Object.Raw, &object)
	_ = json.Unmarshal(request.OldObject.Raw, &old)

	// Relabelling and the removal of a finalizer must work, whatever the files say.
	unchanged := configcheck.FilesOf(&object).Equal(configcheck.FilesOf(&old))
	if unchanged && object.Annotations[annotations.Check] == old.Annotations[annotations.Check] {
		return admission.Allowed("")
	}
	verdict := configcheck.Admit(&object)
	if err := verdict.Refusal(); err != nil && !unchanged {
		return denied(err, verdict.Doubts)
	}
	return admission.Allowed("").WithWarnings(verdict.Mistakes...).WithWarnings(verdict.Doubts...)
}
