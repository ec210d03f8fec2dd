package main

import (
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"os"

	"k8s.io/client-go/util/cert"

	"github.com/slurmgate/slurmgate/test/sandbox"
)

//go:embed policy.yaml
var policy string

// baselineRegistration is slurmgate's own, but for the namespace and the server.
const baselineRegistration = `apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
  - name: %[1]s.bench.slurmgate.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: baselines, name: webhooks, path: /%[1]s}, caBundle: %[2]s}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    matchConditions: [{name: has-slurm-role, expression: %[3]q}]
`

// register gives each way of admitting the namespace of its name, and returns a function that gives slurmgate all again.
func (b *bench) register() (undo func()) {
	n := b.namespace("baselines")
	certificate, key, err := cert.GenerateSelfSignedCertKey("webhooks.baselines.svc", nil, nil)
	check(errors.Join(err, os.WriteFile(n.shared()+"/tls.crt", certificate, 0o644), os.WriteFile(n.shared()+"/tls.key", key, 0o644)))
	n.create(n.newPod("webhooks", sandbox.BusyboxImage, "exec /bench/inpod webhooks /bench/tls.crt /bench/tls.key"))
	n.expose("webhooks", "", 443)
	n.await("webhooks", hasStarted)

	const ours = "mutatingwebhookconfiguration slurmgate "
	condition := b.kubectl("get " + ours + "--output=jsonpath={.webhooks[0].matchConditions[0].expression}")
	for _, name := range []string{"fixed", "defaulter"} {
		b.apply(fmt.Sprintf(baselineRegistration, name, base64.StdEncoding.EncodeToString(certificate), condition))
	}
	b.apply(policy)
	limit := func(selector string) {
		b.kubectl("patch "+ours+"--type=json --patch", `[{"op":"add","path":"/webhooks/0/namespaceSelector","value":`+selector+`}]`)
	}
	limit(`{"matchLabels":{"kubernetes.io/metadata.name":"slurmgate"}}`)
	return func() {
		limit("{}")
		check(b.box.WaitForWebhook(b.ctx))
	}
}
