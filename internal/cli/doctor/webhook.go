package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/installation"
	"github.com/slurmgate/slurmgate/internal/kube"
)

// readyOn returns the node of each ready Pod.
func readyOn(pods []corev1.Pod) (nodes []string) {
	for i := range pods {
		if kube.IsReady(&pods[i]) {
			nodes = append(nodes, pods[i].Spec.NodeName)
		}
	}
	slices.Sort(nodes)
	return nodes
}

func (e examination) lookAt(name string) string {
	return e.command("describe deployment,pods -l app.kubernetes.io/name="+name) + ", and their logs"
}

func (e examination) replicas(ctx context.Context) (Result, error) {
	pods, err := e.Pods(ctx, installation.Webhook)
	nodes := readyOn(pods)
	message := fmt.Sprintf("%d of the webhook's %d Pods are ready", len(nodes), len(pods))
	switch {
	case len(nodes) == 0:
		return failed(message+", so no Slurm Pod can be created", e.lookAt(installation.Webhook)), err
	case len(nodes) == 1:
		return Result{Status: Warning, Message: message + ", and Slurm Pods are refused if that one stops", Fix: "run two; " + e.lookAt(installation.Webhook)}, err
	case nodes[0] == nodes[len(nodes)-1]:
		return Result{Status: Warning, Message: message + ", all on the node " + nodes[0], Fix: "delete one of them, if there is another node for it"}, err
	}
	return ok("%s", message), err
}

// servedNamespace returns name, or another namespace if the API server does not send the Pods of name to the webhook.
func servedNamespace(ctx context.Context, i *installation.Installation, name string) (string, error) {
	wanted, err := i.Client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if err == nil && i.Serves(wanted) {
		return name, nil
	}
	all, err := i.Client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", err
	}
	for _, other := range all.Items {
		if i.Serves(&other) {
			return other.Name, nil
		}
	}
	return name, nil
}

func (e examination) injection(ctx context.Context) (Result, error) {
	namespace, err := e.trialNamespace()
	if err != nil {
		return Result{}, err
	}
	// It meets Pod Security "restricted", so that any namespace takes it.
	pod, err := e.Client.CoreV1().Pods(namespace).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "slurmgate-doctor-", Annotations: map[string]string{annotations.Role: "worker", annotations.Controller: "controller"}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "localhost/none", SecurityContext: &corev1.SecurityContext{
			RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		}}}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	switch {
	case err != nil && strings.Contains(err.Error(), "x509:"):
		return failed(err.Error(), "the CA bundle did not sign what the webhook serves; "+e.command("rollout restart deployment "+installation.Webhook)+", and check that cert-manager's cainjector runs"), nil
	case apierrors.IsInternalError(err):
		return failed(err.Error(), "if the replicas are ready, let the API server reach their port 9443: check firewalls and NetworkPolicies"), nil
	case err != nil:
		return failed("a trial Pod in the namespace "+namespace+" is refused: "+err.Error(), "fix what is named, or choose another namespace with -n"), nil //nolint:nilerr // The refusal is the result.
	}
	i := slices.IndexFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == api.GateName })
	if i < 0 {
		return failed("a trial Pod in the namespace "+namespace+" is admitted without its gate", "add the namespace to slurmgate's setting namespaces, or choose another with -n"), nil
	}
	return ok("a trial Pod in the namespace %s gets the gate %s", namespace, pod.Spec.InitContainers[i].Image), nil
}

func (e examination) relay(ctx context.Context) (Result, error) {
	namespace, err := e.trialNamespace()
	if err != nil {
		return Result{}, err
	}
	problem, err := e.RelayProblem(ctx, namespace)
	if problem != "" {
		return failed(problem, "check the replicas, and bind the ClusterRoles slurmgate-relay and slurmgate-relay-nodes: "+reapply), err
	}
	return ok("it has the permissions to work in the namespace %s", namespace), err
}

func (e examination) relayPolicy(ctx context.Context) (Result, error) {
	const risk = ", so the relay's account could change any ConfigMap, and any Pod's labels and address"
	policy, problem, err := enforcedPolicy(ctx, e.Client, installation.RelayPolicy)
	switch {
	case err != nil:
		return Result{}, err
	case problem != "":
		return failed(problem+risk, reapply), nil
	case !slices.ContainsFunc(policy.Spec.MatchConditions, func(c admissionv1.MatchCondition) bool { return strings.Contains(c.Expression, "'"+e.RelayUser()+"'") }):
		return failed("the policy does not name "+e.RelayUser()+risk, "after a change of namespace, change it there too"), nil
	}
	return ok("it confines %s", e.RelayUser()), nil
}

// enforcedPolicy returns a ValidatingAdmissionPolicy, or why it has no effect. Its binding has the same name.
func enforcedPolicy(ctx context.Context, client kubernetes.Interface, name string) (policy *admissionv1.ValidatingAdmissionPolicy, problem string, err error) {
	admission := client.AdmissionregistrationV1()
	policy, err = admission.ValidatingAdmissionPolicies().Get(ctx, name, metav1.GetOptions{})
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{}
	if err == nil {
		binding, err = admission.ValidatingAdmissionPolicyBindings().Get(ctx, name, metav1.GetOptions{})
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, err.Error(), nil
	case err != nil:
		return nil, "", err
	case binding.Spec.PolicyName != policy.Name || !slices.Contains(binding.Spec.ValidationActions, admissionv1.Deny):
		return nil, "the policy's binding denies nothing", nil
	}
	return policy, "", nil
}
