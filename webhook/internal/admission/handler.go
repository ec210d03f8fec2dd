// Package admission answers the API server's requests about Pods, workloads and ConfigMaps.
package admission

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/slurmgate/slurmgate/internal/controller/relay"
	"github.com/slurmgate/slurmgate/webhook/internal/config"
	"github.com/slurmgate/slurmgate/webhook/internal/inject"
)

// The paths in the two webhook configurations.
const (
	mutatePath   = "/mutate-pods"
	validatePath = "/validate-workloads"
	configPath   = "/validate-configmaps"
)

// Handler holds what the webhooks need.
type Handler struct {
	// ClusterDomain is empty for cluster.local.
	ClusterDomain string
	// Config returns the one in force.
	Config func() *config.Config
	// RelayNamespaces are where the relay works.
	RelayNamespaces config.Namespaces
	// ConfigMaps is what the relay knows. It is nil without a cluster, where no relay runs.
	ConfigMaps *relay.ConfigMaps
	// Nodes is nil without a cluster.
	Nodes   metadata.Interface
	Metrics *Metrics
	Log     logr.Logger
}

// Routes serves all webhooks.
func (h Handler) Routes() http.Handler {
	// By default controller-runtime derives a logger for each request, and keeps them all until a global one is set.
	log := func(logr.Logger, *admission.Request) logr.Logger { return h.Log }
	mux := http.NewServeMux()
	mux.Handle(mutatePath, h.Metrics.timed(&admission.Webhook{Handler: admission.HandlerFunc(h.admitPod), LogConstructor: log}))
	mux.Handle(validatePath, &admission.Webhook{Handler: admission.HandlerFunc(h.checkWorkload), LogConstructor: log})

	// A short slurm.conf can name many nodes, so all take turns, and apart from Pods, which must not wait for them.
	outer := http.NewServeMux()
	outer.Handle(configPath, throttle(1, &admission.Webhook{Handler: admission.HandlerFunc(h.checkConfigMap), LogConstructor: log}))
	outer.Handle("/", throttleLarge(mux))
	return outer
}

func (h Handler) scopeOf(request admission.Request) inject.Scope {
	scope := inject.Scope{Namespace: request.Namespace, ClusterDomain: h.ClusterDomain, Unrelayed: !h.RelayNamespaces.Include(request.Namespace)}
	if h.ConfigMaps != nil && !scope.Unrelayed {
		scope.Copies, scope.HasConfigMap = true, h.ConfigMaps.Has
	}
	return scope
}

// admitPod makes no call of its own, so it cannot be slow.
func (h Handler) admitPod(_ context.Context, request admission.Request) admission.Response {
	// The manifest sends nothing else, but containers cannot be added to a Pod that exists.
	if request.Operation != admissionv1.Create || request.Kind.Group != "" || request.Kind.Kind != "Pod" || request.SubResource != "" {
		return admission.Allowed("")
	}
	result, err := inject.Inject(request.Object.Raw, h.Config(), h.scopeOf(request))
	response := admission.Allowed("").WithWarnings(result.Warnings...)
	switch {
	case err != nil:
		h.Metrics.admitted(result.Role, outcomeDenied)
		// The reason may quote the Pod, so only its author gets that.
		name := fmt.Sprintf("%.253s", cmp.Or(request.Name, result.GenerateName))
		h.Log.Info("denied a Pod", "namespace", request.Namespace, "name", name, "user", request.UserInfo.Username)
		return denied(err, result.Warnings)
	case len(result.Patch.Operations) == 0:
		h.Metrics.admitted(result.Role, outcomeSkipped)
	default:
		h.Metrics.admitted(result.Role, outcomeInjected)
		response.Patch, response.PatchType = result.Patch.JSON(), new(admissionv1.PatchTypeJSONPatch)
	}
	return response
}

// denied cuts the reason short: it may quote names whose length the API server has yet to check.
func denied(err error, warnings []string) admission.Response {
	return admission.Denied(strings.ReplaceAll(fmt.Sprintf("%.4000s", err), "\n", ". ")).WithWarnings(warnings...)
}
