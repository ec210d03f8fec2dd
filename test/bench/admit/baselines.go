package admit

import (
	"bytes"
	"context"
	"net/http"
	"text/template"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"
)

const fixedPatch = `
- {op: add, path: /metadata/labels/slurmgate.io~1role, value: worker}
- {op: add, path: /spec/containers/0/volumeMounts/-, value: {name: slurmgate-config, mountPath: /etc/slurm, readOnly: true}}
- {op: add, path: /spec/volumes/-, value: {name: slurmgate-config, configMap: {name: slurm-conf, optional: true}}}
- {op: add, path: /spec/nodeSelector, value: {slurmgate.io/detected: "true", slurmgate.io/gpu.model: h100}}
- {op: add, path: /spec/dnsConfig, value: {searches: [slurmgate-hosts.slurm.svc.cluster.local]}}
- op: add
  path: /spec/initContainers
  value:
    - name: init-slurm
      image: localhost/slurmgate-gate:dev
      command: [/slurmgate-gate]
      args: [wait, --role=worker, --config=/etc/slurm/slurm.conf, --mount=/etc/slurm, --gpus]
      resources: {limits: {cpu: "16", memory: 64Gi}, requests: {cpu: "16", memory: 64Gi}}
      volumeMounts: [{name: slurmgate-config, mountPath: /etc/slurm, readOnly: true}]
` + securityContext

const securityContext = `      securityContext:
        {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, runAsNonRoot: true,
         capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}
`

// Fixed is the least that a webhook can do: it reads no Pod, and its patch is encoded already.
func Fixed() http.Handler {
	patch, err := yaml.YAMLToJSON([]byte(fixedPatch))
	must(err)
	response := admission.Allowed("")
	response.Patch, response.PatchType = patch, new(admissionv1.PatchTypeJSONPatch)
	return withoutRequestLogger(&admission.Webhook{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response { return response })})
}

// Defaulter is the usual way: controller-runtime decodes the Pod, and compares it with a changed copy.
func Defaulter() http.Handler {
	scheme := runtime.NewScheme()
	must(corev1.AddToScheme(scheme))
	return withoutRequestLogger(admission.WithDefaulter(scheme, defaulter{template.Must(template.New("").Parse(gateTemplate))}))
}

const gateTemplate = `
    - name: init-slurm
      image: localhost/slurmgate-gate:dev
      command: [/slurmgate-gate]
      args: [wait, --role={{ .Role }}, --config=/etc/slurm/slurm.conf, --mount=/etc/slurm, --gpus]
      resources:
        limits: {cpu: "{{ .Limits.Cpu }}", memory: "{{ .Limits.Memory }}"}
        requests: {cpu: "{{ .Limits.Cpu }}", memory: "{{ .Limits.Memory }}"}
      volumeMounts: [{name: slurmgate-config, mountPath: /etc/slurm, readOnly: true}]
` + securityContext

type defaulter struct{ gate *template.Template }

func (d defaulter) Default(_ context.Context, pod *corev1.Pod) error {
	role, main := pod.Annotations["slurm.role"], &pod.Spec.Containers[0]
	var rendered bytes.Buffer
	if err := d.gate.Execute(&rendered, struct {
		Role   string
		Limits *corev1.ResourceList
	}{role, &main.Resources.Limits}); err != nil {
		return err
	}
	var gate []corev1.Container
	if err := yaml.Unmarshal(rendered.Bytes(), &gate); err != nil {
		return err
	}
	config := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: pod.Annotations["slurm.config"]}, Optional: new(true)}
	metav1.SetMetaDataLabel(&pod.ObjectMeta, "slurmgate.io/role", role)
	main.VolumeMounts = append(main.VolumeMounts, gate[0].VolumeMounts...)
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "slurmgate-config", VolumeSource: corev1.VolumeSource{ConfigMap: config}})
	pod.Spec.InitContainers = append(gate, pod.Spec.InitContainers...)
	pod.Spec.DNSConfig = &corev1.PodDNSConfig{Searches: []string{"slurmgate-hosts." + pod.Namespace + ".svc.cluster.local"}}
	pod.Spec.NodeSelector = map[string]string{"slurmgate.io/detected": "true", "slurmgate.io/gpu.model": pod.Annotations["slurm.gpu"]}
	return nil
}

// withoutRequestLogger turns off a baseline's logger for each request, as slurmgate does.
func withoutRequestLogger(webhook *admission.Webhook) http.Handler {
	webhook.LogConstructor = func(logr.Logger, *admission.Request) logr.Logger { return logr.Discard() }
	return webhook
}
