package explain

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/webhook"
)

// registerInjection has the API server inject the Pods of one namespace.
func registerInjection(t *testing.T, server *apiserver.Server, namespace, configFile string) {
	config, err := webhook.ParseConfig([]byte(configFile))
	expect.NoError(t, err)
	hook := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, request admission.Request) admission.Response {
		result, err := webhook.Inject(request.Object.Raw, config)
		if err != nil {
			return admission.Denied(err.Error())
		}
		return admission.Patched("", result.Patch...)
	})})
	t.Cleanup(hook.Close)
	expect.NoError(t, server.Client.Create(t.Context(), &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: namespace},
		Webhooks: []admissionv1.MutatingWebhook{{
			Name: "pods.slurmgate.io", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
			ClientConfig:      admissionv1.WebhookClientConfig{URL: &hook.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.Certificate().Raw})},
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
		}},
	}))
}

func TestExplainTellsWhenInjectedResourcesAreRefused(t *testing.T) {
	server := apiserver.New(t, apiserver.Options{})
	var pod corev1.Pod
	expect.NoError(t, yaml.UnmarshalStrict([]byte(expect.ReadFile(t, "testdata/under-a-limitrange.yaml")), &pod))
	pod.Labels = map[string]string{"app": "worker"}
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}

	// The Pod's own container has 4 CPUs.
	for namespace, c := range map[string]struct {
		config, minimum, quota string
		reason                 Reason
		message                string
		injected               bool
	}{
		"sidecar-below-minimum": {"", "200m", "", Denied, "minimum cpu usage per Container is 200m, but request is 100m", true},
		"sidecar-over-quota":    {"", "", "4", Denied, "exceeded quota", true},
		"gate-below-minimum":    {"resources: {limits: {cpu: 10m}}", "50m", "", Denied, "but request is 10m", true},
		"own-below-minimum":     {"", "5", "", Denied, "but request is 4", false},
		"own-over-quota":        {"", "", "3", Denied, "exceeded quota", false},
		"sidecar-configured":    {"sidecarResources: {limits: {cpu: 200m}}", "200m", "", NoPods, "a new one would be admitted", false},
	} {
		t.Run(namespace, func(t *testing.T) {
			ctx, meta := t.Context(), metav1.ObjectMeta{Namespace: namespace, Name: "worker"}
			e := &Explainer{Client: server.Clientset, Namespace: namespace}
			expect.NoError(t, server.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
			registerInjection(t, server, namespace, c.config)
			expect.Eventually(t, "init-slurm", func() string { return fmt.Sprint(e.dryRun(ctx, "worker", template)) })

			if c.minimum != "" {
				expect.NoError(t, server.Client.Create(ctx, &corev1.LimitRange{ObjectMeta: meta, Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{
					{Type: corev1.LimitTypeContainer, Min: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(c.minimum)}},
				}}}))
			} else {
				quota := &corev1.ResourceQuota{ObjectMeta: meta, Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(c.quota)}}}
				expect.NoError(t, server.Client.Create(ctx, quota))
				quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: corev1.ResourceList{corev1.ResourceCPU: {}}}
				expect.NoError(t, server.Client.Status().Update(ctx, quota))
			}
			// The API server reads both from caches. A Pod that is too small for the one and too large for the other shows when they count.
			canary := *template.DeepCopy()
			canary.Annotations, canary.Spec.Containers[0].Resources = nil, corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1m")}}
			canary.Spec.Containers = append(canary.Spec.Containers, pod.Spec.Containers[0])
			canary.Spec.Containers[1].Name = "large"
			expect.Eventually(t, "true", func() string {
				_, err := e.dryRun(ctx, "canary", canary)
				return fmt.Sprint(resourceRefusal.MatchString(fmt.Sprint(err)), err)
			})

			expect.NoError(t, server.Client.Create(ctx, &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}, Template: template}}))
			findings, err := e.Explain(ctx, Target{name: "worker"})
			expect.NoError(t, err)
			expect.Equal(t, "the reason", findings[0].Reason, c.reason)
			expect.Contains(t, findings[0].Message, c.message)
			expect.Equal(t, "the injected containers are the cause", len(findings[0].Details) > 0, c.injected)
			expect.Equal(t, "the fix names the settings", strings.Contains(findings[0].Fix, "set sidecarResources (for munged and sackd) or resources"), c.injected)
		})
	}
}
