package doctor

import (
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/slurmgate/slurmgate/internal/installation"
	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestEachValidatingWebhookIsCheckedByItsName(t *testing.T) {
	server := apiserver.New(t, apiserver.Options{})
	e := examination{Installation: &installation.Installation{Client: server.Clientset}}
	statuses := func() string {
		workloads, err := e.workloadCheck(t.Context())
		expect.NoError(t, err)
		configMaps, err := e.configCheck(t.Context())
		expect.NoError(t, err)
		return string(workloads.Status + " " + configMaps.Status)
	}
	expect.Equal(t, "not registered", statuses(), "warning warning")
	server.ApplyFiles(t, "manifests/base/admission.yaml")
	expect.Equal(t, "without a CA", statuses(), "failed failed")

	registrations := server.Clientset.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	registration, err := registrations.Get(t.Context(), installation.Registration, metav1.GetOptions{})
	expect.NoError(t, err)
	configMaps := registration.Webhooks[1]
	configMaps.ClientConfig.CABundle, _, err = cert.GenerateSelfSignedCertKey("ca", nil, nil)
	expect.NoError(t, err)
	registration.Webhooks = []admissionv1.ValidatingWebhook{configMaps}
	_, err = registrations.Update(t.Context(), registration, metav1.UpdateOptions{})
	expect.NoError(t, err)
	expect.Equal(t, "only for ConfigMaps", statuses(), "warning ok")
}
