package webhook

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// The paths in the two webhook configurations.
const (
	mutatePath   = "/mutate-pods"
	validatePath = "/validate-workloads"
)

// handler answers the API server.
type handler struct {
	config func() *Config
	// relayed is where the relay looks.
	relayed namespaces
	// anyNode is nil without a cluster.
	anyNode func(context.Context, k8slabels.Selector) (bool, error)
	metrics *metrics
	log     logr.Logger
}

func (h handler) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle(mutatePath, h.metrics.timed(reviewing(h.admitPod, h.log)))
	mux.Handle(validatePath, reviewing(h.checkWorkload, h.log))
	return mux
}

func (h handler) scopeOf(request admission.Request) scope {
	return scope{namespace: request.Namespace, unrelayed: !h.relayed.include(request.Namespace)}
}

// admitPod makes no call of its own, so it cannot be slow.
func (h handler) admitPod(_ context.Context, request admission.Request) admission.Response {
	// The manifest sends nothing else, but containers cannot be added to a Pod that exists.
	if request.Operation != admissionv1.Create || request.Kind.Group != "" || request.Kind.Kind != "Pod" || request.SubResource != "" {
		return admission.Allowed("")
	}
	in, err := inject(request.Object.Raw, h.config(), h.scopeOf(request))
	switch {
	case err != nil:
		h.metrics.admitted(in.request.Role, outcomeDenied)
		// The reason may quote the Pod, so only its author gets that.
		h.log.Info("denied a Pod", "namespace", request.Namespace, "name", cmp.Or(request.Name, in.pod.GenerateName), "user", request.UserInfo.Username)
		return denied(err, in.warnings)
	case len(in.patch) == 0:
		h.metrics.admitted(in.request.Role, outcomeSkipped)
		return admission.Allowed("").WithWarnings(in.warnings...)
	}
	response := admission.Allowed("").WithWarnings(in.warnings...)
	if response.Patch, err = in.patch.Encode(); err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	h.metrics.admitted(in.request.Role, outcomeInjected)
	return response
}

func denied(err error, warnings []string) admission.Response {
	return admission.Denied(strings.ReplaceAll(err.Error(), "\n", ". ")).WithWarnings(warnings...)
}
