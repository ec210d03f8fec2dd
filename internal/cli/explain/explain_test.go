package explain

import (
	"errors"
	"fmt"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

// These tests are of states that a real cluster passes through too quickly. The end-to-end tests have the others.

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "lab", Name: name} }

func TestAFileThatItsConfigMapHasWaitsForTheRelay(t *testing.T) {
	e := &Explainer{Namespace: "lab", Client: fake.NewSimpleClientset(
		&corev1.ConfigMap{ObjectMeta: named("conf"), Data: map[string]string{"slurm.conf": "", "nodes.conf": ""}},
		&admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "slurmgate"}, Webhooks: []admissionv1.MutatingWebhook{
			{ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: "system"}}},
		}},
	)}
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		InitContainers: []corev1.Container{{Name: "init-slurm", VolumeMounts: []corev1.VolumeMount{{Name: "v"}}}},
		Volumes:        []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "conf"}}}}},
	}}
	for file, want := range map[string]Reason{"slurm.conf": RelayDown, "nodes.conf": RelayDown, "other.conf": WaitingForConfig} {
		t.Run(file, func(t *testing.T) {
			f, _ := e.atGate(t.Context(), pod, "2026/01/01 00:00:00 any words: will do [reason=Config/Missing target=/etc/slurm/"+file+"]\n")
			expect.Equal(t, "the reason", f.Reason, want)
		})
	}
}

func TestTheCodesDecideAndNotTheSentence(t *testing.T) {
	e := &Explainer{Namespace: "lab", Client: fake.NewSimpleClientset()}
	for codes, want := range map[string]Reason{
		"Controller/NotResolved target=ctl:6817": NameNotResolving,
		"Controller/Unreachable target=ctl:6817": ControllerNotServing,
		"Controller/NewInALaterRelease":          ControllerNotServing,
		"Accounting/Unreachable target=db:6819":  WaitingForDependency,
		"MungeKey/Missing":                       WaitingForMungeKey,
		"AuthKey/Missing":                        WaitingForAuthKey,
		"AuthKey/Invalid target=/slurm.conf":     WaitingForAuthKey,
		"OldJobs/Pending":                        WaitingForOldNode,
	} {
		t.Run(codes, func(t *testing.T) {
			f, _ := e.atGate(t.Context(), &corev1.Pod{}, "waiting for the controller: ctl:6817 does not resolve [reason="+codes+"]")
			expect.Equal(t, "the reason", f.Reason, want)
		})
	}
}

func TestARoleOnAJobTemplateIsFound(t *testing.T) {
	cronJob := &batchv1.CronJob{ObjectMeta: named("nightly")}
	cronJob.Spec.JobTemplate.Annotations = map[string]string{"slurm.role": "login"}
	findings, err := (&Explainer{Namespace: "lab", Client: fake.NewSimpleClientset(cronJob)}).Explain(t.Context(), Target{name: "nightly"})
	expect.NoError(t, err)
	expect.Equal(t, "the reason", findings[0].Reason, NotInjected)
}

func TestAUserWhoMayNotCreatePodsGetsTheControllersLastTry(t *testing.T) {
	client := fake.NewSimpleClientset(&corev1.Event{
		ObjectMeta: named("e"), Type: corev1.EventTypeWarning, Reason: "FailedCreate", InvolvedObject: corev1.ObjectReference{Kind: "ReplicaSet", Name: "w-5d4", UID: "1"},
		Message: `Error creating: admission webhook "pods.slurmgate.io" denied the request: slurm.cuda: bad`,
	})
	client.PrependReactor("create", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New(`User "viewer" cannot create resource "pods"`))
	})
	e := &Explainer{Namespace: "lab", Client: client}
	for name, want := range map[string]string{"w": "true slurmgate denies its Pods: slurm.cuda: bad", "other": "false "} {
		t.Run(name, func(t *testing.T) {
			f, refused := e.tryTemplate(t.Context(), workload{ObjectMeta: named(name)}, true)
			expect.Equal(t, name, fmt.Sprint(refused, " ", f.Message), want)
		})
	}
}

func TestTheRelaysProblemWithAClaimIsShown(t *testing.T) {
	e := &Explainer{Namespace: "lab", Client: fake.NewSimpleClientset()}
	pod := &corev1.Pod{}
	pod.Annotations = map[string]string{"slurmgate.io/facts-problem": "the ResourceClaim gpus does not exist"}
	f, _ := e.atGate(t.Context(), pod, "waiting for the node's facts: the relay has not delivered them yet [reason=NodeFacts/Missing]")
	expect.Equal(t, "the reason", f.Reason, WaitingForClaim)
	expect.Equal(t, "the details", f.Details[0], "the ResourceClaim gpus does not exist")
}

func TestAGateThatCannotOpenByItselfHasAWayOut(t *testing.T) {
	e := &Explainer{Namespace: "lab", Client: fake.NewSimpleClientset()}
	defaultMap := corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "slurm-conf"}}}
	for name, c := range map[string]struct {
		codes, want string
		volume      corev1.VolumeSource
	}{
		"a private directory":   {codes: "Config/Unreadable target=/etc/slurm/slurm.conf", want: "runAsUser"},
		"an entrypoint's file":  {codes: "Config/Missing target=/etc/slurm/slurm.conf", want: "writes or fetches it, set slurm.config: none"},
		"the default ConfigMap": {"Config/Missing target=/etc/slurm/slurm.conf", "into SLURM_CONF in env, or set slurm.config: none and slurm.controller", defaultMap},
		"a configless Pod":      {codes: "OldRecord/Pending", want: "SlurmctldParameters=enable_configless"},
		"a VPN":                 {codes: "Controller/Unreachable target=192.0.2.1:6817", want: "after the gate: vpn; if the gate needs one for its network, name it in slurm.after"},
	} {
		t.Run(name, func(t *testing.T) {
			f, _ := e.atGate(t.Context(), &corev1.Pod{Spec: corev1.PodSpec{
				InitContainers: []corev1.Container{
					{Name: "init-slurm", VolumeMounts: []corev1.VolumeMount{{Name: "slurmgate-config"}}},
					{Name: "prepare", Env: []corev1.EnvVar{{Name: "SLURM_CONF_SERVER", Value: "ctl"}}},
					{Name: "vpn", RestartPolicy: new(corev1.ContainerRestartPolicyAlways), SecurityContext: &corev1.SecurityContext{Privileged: new(true)}},
				},
				Volumes: []corev1.Volume{{Name: "slurmgate-config", VolumeSource: c.volume}},
			}}, "waiting for it: no [reason="+c.codes+"]")
			expect.Contains(t, fmt.Sprint(f.Fix, f.Details), c.want)
		})
	}
}
