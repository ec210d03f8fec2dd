package e2e

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/cli"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

const (
	worker   = "slurm.role: worker, slurm.controller: ctl"
	commands = ", slurm.commands-image: " + sandbox.BusyboxImage + ", slurm.commands-dir: /opt/tools"
	sidecars = ", slurm.munge-secret: k, slurm.node-facts: 'true'"
)

func caBundle(t *testing.T) string {
	t.Helper()
	return system(t).kubectl("get mutatingwebhookconfiguration slurmgate --output=jsonpath={.webhooks[0].clientConfig.caBundle}")
}

func TestTheAPIServerTrustsCertManagersCA(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	decode := func(encoded string) string {
		decoded, err := base64.StdEncoding.DecodeString(encoded)
		expect.NoError(t, err)
		return string(decoded)
	}
	ca := decode(system(t).kubectl(`get secret slurmgate-ca --output=jsonpath={.data.tls\.crt}`))
	expect.Contains(t, ca, "BEGIN CERTIFICATE")
	// After a renewal the bundle has the old CA too.
	expect.Contains(t, decode(caBundle(t)), ca)
	pod, err := n.dryRun(podYAML("p", worker, "", ""))
	expect.NoError(t, err)
	expect.Equal(t, "init containers", len(pod.Spec.InitContainers), 1)
}

func TestTheInjectedCAIsNoDrift(t *testing.T) {
	t.Parallel()
	base := system(t).kubectl("kustomize manifests/base")
	if strings.Contains(base, "caBundle") {
		t.Error("a manifest has a caBundle")
	}
	// kubectl diff fails if there is a difference.
	registration := expect.ReadFile(t, "../../manifests/base/admission.yaml")
	_, err := system(t).try(registration, "diff --filename=-")
	expect.NoError(t, err)
}

func TestKubectlShowsDenialsAndWarnings(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	_, err := n.try(podYAML("p", worker+", slurm.cuda: twelve", "", ""), "create --filename=-")
	expect.ErrorContains(t, err, `denied the request: slurm.cuda: "twelve" is not a version; write it like 12 or 12.4`)
	_, err = n.try(podYAML("p", worker+", slurm.gpus: h100", "", ""), "create --dry-run=server --warnings-as-errors --filename=-")
	expect.ErrorContains(t, err, `Warning: "slurm.gpus" is not a slurmgate annotation (did you mean "slurm.gpu"?)`)
	expect.Equal(t, "Pods", n.kubectl("get pods --output=name"), "")
}

func TestInjectGivesWhatTheWebhookGives(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	manifest := podYAML("p", "slurm.role: worker, slurm.config: c, slurm.gpu: 'h100,a100', slurm.storage: nvme"+commands+sidecars,
		"resources: {limits: {cpu: 2, memory: 1Gi}}", "restartPolicy: Never\nautomountServiceAccountToken: false\ninitContainers: [{name: own, image: a}]")
	var offline, messages strings.Builder
	expect.Equal(t, "exit code", cli.Run(t.Context(), strings.Fields("slurmgate inject -f - -n "+n.name), strings.NewReader(manifest), &offline, &messages), 0)
	expect.Contains(t, offline.String(), "init-slurm")

	want, err := n.dryRun(manifest)
	expect.NoError(t, err)
	got, err := n.dryRun(offline.String())
	expect.NoError(t, err)
	// Its output must work without the relay, so it mounts the ConfigMap itself.
	for _, volume := range got.Spec.Volumes {
		if volume.ConfigMap != nil {
			expect.Equal(t, "the ConfigMap", volume.ConfigMap.Name, "c")
			volume.ConfigMap.Name = api.AcceptedPrefix + "c"
		}
	}
	expect.Equal(t, "the difference", cmp.Diff(want.Spec, got.Spec)+cmp.Diff(want.Labels, got.Labels), "")
}

func TestARestrictedPodStaysRestricted(t *testing.T) {
	t.Parallel()
	n := newNamespace(t, "pod-security.kubernetes.io/enforce=restricted")
	const hardened = "allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}"
	const nonRoot = "runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}"
	_, err := n.dryRun(podYAML("p", worker, "", ""))
	expect.ErrorContains(t, err, "violates PodSecurity")
	for _, manifest := range []string{
		podYAML("p", worker+commands+sidecars, "securityContext: {"+hardened+", "+nonRoot+"}", ""),
		podYAML("p", worker+commands+sidecars, "securityContext: {"+hardened+"}", "securityContext: {"+nonRoot+"}"),
	} {
		_, err := n.dryRun(manifest)
		expect.NoError(t, err)
	}
	n.apply(podYAML("any-user", "slurm.role: accounting", "command: ['true'], securityContext: {runAsUser: 54321, "+hardened+", "+nonRoot+"}", "restartPolicy: Never"))
	n.podIn(corev1.PodSucceeded, "any-user")
}

func TestTheGateCostsNoQuota(t *testing.T) {
	t.Parallel()
	const defaults = "apiVersion: v1\nkind: LimitRange\nmetadata: {name: defaults}\nspec: {limits: [{type: Container, default: {cpu: 100m, memory: 64Mi}}]}"
	for _, c := range []struct{ limitRange, resources string }{{"", "resources: {limits: {cpu: 100m, memory: 64Mi}}"}, {defaults, ""}} {
		n := newNamespace(t)
		if c.limitRange != "" {
			n.apply(c.limitRange)
		}
		n.kubectl("create quota exact --hard=limits.cpu=100m,limits.memory=64Mi")
		// Until the quota is counted, a Pod that is too large gets through or is refused for another reason.
		expect.Eventually(t, "exceeded quota", func() string {
			_, err := n.try(podYAML("p", worker, "resources: {limits: {cpu: 101m, memory: 64Mi}}", ""), "create --dry-run=server --filename=-")
			return strings.ToLower(errorText(err))
		})
		n.until(func() error {
			_, err := n.dryRun(podYAML("p", worker+commands, c.resources, ""))
			return err
		})
	}
}

func errorText(err error) string {
	if err == nil {
		return "no error"
	}
	return err.Error()
}

func TestTheGateKeepsTheQoSClass(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	for _, c := range []struct {
		container, spec string
		want            corev1.PodQOSClass
	}{
		{"", "", corev1.PodQOSBestEffort},
		{"resources: {requests: {cpu: 2}}}, {name: b, image: b, resources: {limits: {cpu: 1}}", "", corev1.PodQOSBurstable},
		{"resources: {limits: {cpu: 1, memory: 1Gi}}", "", corev1.PodQOSGuaranteed},
		{"", "resources: {limits: {cpu: 100m, memory: 32Mi}}", corev1.PodQOSGuaranteed},
	} {
		pod, err := n.dryRun(podYAML("p", worker+commands+sidecars, "image: a, "+c.container, c.spec))
		expect.NoError(t, err)
		expect.Equal(t, c.container+c.spec, pod.Status.QOSClass, c.want)
	}
}

func TestAReloadedPullSecretJoinsTheServiceAccounts(t *testing.T) {
	n := newNamespace(t)
	n.kubectl("patch serviceaccount default --patch", `{"imagePullSecrets":[{"name":"account"}]}`)
	for _, step := range []struct{ config, want string }{{"imagePullSecrets: [{name: gate}]", "[account gate]"}, {"", "[account]"}} {
		changeEveryReplica(t, logged(t, "reloaded the configuration"), func() {
			system(t).kubectl("patch configmap slurmgate-config --patch", `{"data":{"config.yaml":"`+step.config+`"}}`)
		})
		expect.Eventually(t, step.want, func() string {
			pod, err := n.dryRun(podYAML("p", worker, "", ""))
			expect.NoError(t, err)
			var names []string
			for _, secret := range pod.Spec.ImagePullSecrets {
				names = append(names, secret.Name)
			}
			return "[" + strings.Join(names, " ") + "]"
		})
	}
}
