package explain

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/installation"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/suggest"
)

// lastWait returns the last reason in a gate's log or termination message.
func lastWait(log string) (api.Wait, bool) {
	for _, line := range slices.Backward(strings.Split(log, "\n")) {
		if wait, ok := api.ParseWait(line); ok {
			return wait, true
		}
	}
	return api.Wait{}, false
}

// atGate explains what a gate's log or termination message says that it waits for.
func (e *Explainer) atGate(ctx context.Context, pod *corev1.Pod, log string) (f Finding, known bool) {
	wait, known := lastWait(log)
	f.Message = "it is " + wait.Sentence()
	switch wait.For {
	case api.Config:
		f.Reason, f.Fix = WaitingForConfig, "fix that file; slurmgate check shows all its errors"
		e.checkConfigMaps(ctx, pod, wait.Reason, &f)
	case api.Munge:
		f.Reason = WaitingForMungeKey
		f.Fix = "head -c 128 /dev/urandom | " + e.command("create secret generic %s --from-file=munge.key=/dev/stdin", strings.TrimSpace(pod.Annotations[annotations.MungeSecret])) +
			"; a Secret takes up to 90 s to reach the Pod"
	case api.AuthKey:
		f.Reason, f.Fix = WaitingForAuthKey, e.authKeyFix(pod, wait.Reason)
	case api.Facts:
		if problem := pod.Annotations[gres.ProblemAnnotation]; problem != "" {
			f.Details = []string{problem}
			f.Reason, f.Fix = withoutFacts(api.Fit(pod.Annotations[api.FitAnnotation]))
			break
		}
		f.Reason, f.Fix = RelayDown, "slurmgate doctor; the Pod starts by itself once the relay works"
		f.Details = e.relayProblems(ctx)
	case api.Controller:
		f.Reason, f.Fix = ControllerNotServing, "start slurmctld, or read its log; the Pod starts by itself once it serves"
		e.checkService(ctx, wait.Reason, &f)
	case api.Accounting, api.Dependency:
		f.Reason, f.Fix = WaitingForDependency, "start it, or take it out of "+annotations.WaitFor
		e.checkService(ctx, wait.Reason, &f)
		// slurmdbd's address is in slurm.conf, and its correction cannot reach this Pod.
		if wait.For == api.Accounting && kube.Reconfigures(pod) {
			e.checkCopies(ctx, pod, &f)
		}
	case api.OldRecord, api.OldJobs:
		f.Reason, f.Fix = WaitingForOldNode, cmp.Or(authCrashFix(wait.Message), "fix what is named; scontrol needs the cluster's key, and root or SlurmUser")
		if isConfigless(pod) {
			f.Details = append(f.Details, "the Pod is configless, so the controller's slurm.conf needs SlurmctldParameters=enable_configless")
		}
		if wait.Cause == api.NameTaken {
			f.Reason, f.Fix = NameTaken, nameTakenFix
		}
	default:
		known = false
	}
	if late := sidecarsAfterGate(pod); len(late) > 0 && slices.Contains([]api.Cause{api.NotResolved, api.Unreachable}, wait.Cause) {
		f.Details = append(f.Details, fmt.Sprintf("these sidecars start after the gate: %s; if the gate needs one for its network, name it in %s", strings.Join(late, ", "), annotations.After))
	}
	return f, known
}

// isConfigless reports whether the Pod's commands fetch slurm.conf from a controller.
func isConfigless(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == "SLURM_CONF_SERVER" })
	})
}

// sidecarsAfterGate returns the Pod's native sidecars that follow the gate and may change its network.
func sidecarsAfterGate(pod *corev1.Pod) (names []string) {
	gate := slices.IndexFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == api.GateName })
	for _, c := range pod.Spec.InitContainers[gate+1:] {
		if s := c.SecurityContext; c.RestartPolicy != nil && s != nil && (s.Privileged != nil && *s.Privileged || s.Capabilities != nil && slices.Contains(s.Capabilities.Add, "NET_ADMIN")) {
			names = append(names, c.Name)
		}
	}
	return names
}

// relayProblems returns what is wrong with the relay; nothing if it works, or the user may not look.
func (e *Explainer) relayProblems(ctx context.Context) []string {
	if i, err := installation.Find(ctx, e.Client); err == nil {
		if problem, _ := i.RelayProblem(ctx, e.Namespace); problem != "" {
			return []string{problem}
		}
	}
	return nil
}

// checkService looks at what is behind the host:port that the gate cannot use.
func (e *Explainer) checkService(ctx context.Context, reason api.Reason, f *Finding) {
	endpoint, err := slurm.ParseEndpoint(reason.Target)
	if _, ipErr := netip.ParseAddr(endpoint.Host); err != nil || ipErr == nil {
		return
	}
	if reason.Cause == api.NotResolved {
		f.Reason, f.Fix = NameNotResolving, "create a Service of that name, or put the Service's name into SlurmctldHost=name(address) or the annotation that has it"
	}
	if reason.Cause == api.NotServing {
		f.Fix = "read slurmctld's log: it is loading its state, waiting for slurmdbd, or it hangs"
	}
	service := e.serviceOf(ctx, endpoint.Host)
	if service == nil {
		if f.Reason == NameNotResolving {
			f.Details = append(f.Details, e.otherServices(ctx, endpoint.Host)...)
		}
		return
	}
	pods, err := e.Client.CoreV1().Pods(service.Namespace).List(ctx, metav1.ListOptions{LabelSelector: k8slabels.Set(service.Spec.Selector).String()})
	if err != nil || len(service.Spec.Selector) == 0 {
		return
	}
	about := "the Service " + service.Namespace + "/" + service.Name
	switch ready := slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return kube.IsReady(&pod) }); {
	case len(pods.Items) == 0:
		f.Details, f.Fix = append(f.Details, fmt.Sprintf("%s selects %s, which no Pod has", about, k8slabels.Set(service.Spec.Selector))), "start that Pod, or fix the Service's selector"
	case !ready:
		f.Details, f.Fix = append(f.Details, about+" has no Pod that is ready"), fmt.Sprintf("slurmgate explain -n %s %s", service.Namespace, pods.Items[0].Name)
	case f.Reason == NameNotResolving:
		f.Details, f.Fix = append(f.Details, about+" has a ready Pod"), "check the rest of the name, and the cluster's DNS, which may cache a failed lookup for 30 s"
	case service.Spec.ClusterIP != corev1.ClusterIPNone && !slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == int32(endpoint.Port) }):
		f.Details, f.Fix = append(f.Details, fmt.Sprintf("%s has no port %d", about, endpoint.Port)), "add that port to the Service"
	case status.HasRole(&pods.Items[0], slurm.Controller) && checkTargetPort(service, &pods.Items[0], endpoint.Port, f):
	default:
		f.Details = append(f.Details, fmt.Sprintf("%s leads to the Pod %s", about, pods.Items[0].Name))
	}
}

// checkTargetPort reports whether a Service sends slurmctld's port to another port of the Pod, and then says so in f.
// slurmctld listens on the port that its clients dial, since both read SlurmctldPort. A headless Service maps no port.
func checkTargetPort(service *corev1.Service, pod *corev1.Pod, port uint16, f *Finding) (wrong bool) {
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == int32(port) })
	if i < 0 || service.Spec.ClusterIP == corev1.ClusterIPNone {
		return false
	}
	target := service.Spec.Ports[i].TargetPort
	number := target.IntVal
	for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		if at := slices.IndexFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.Name != "" && p.Name == target.StrVal }); at >= 0 {
			number = c.Ports[at].ContainerPort
			break
		}
	}
	if number == int32(port) {
		return false
	}
	f.Details = append(f.Details, fmt.Sprintf("the Service %s/%s sends the port %d to the targetPort %s, and slurmctld in the Pod %s listens on %[3]d", service.Namespace, service.Name, port, target.String(), pod.Name))
	f.Fix = fmt.Sprintf("set that targetPort to %d: kubectl -n %s edit service %s", port, service.Namespace, service.Name)
	return true
}

// serviceOf reads a host as SERVICE[.NAMESPACE] or POD.SERVICE[.NAMESPACE]. It returns nil if there is no such Service.
func (e *Explainer) serviceOf(ctx context.Context, host string) *corev1.Service {
	parts := strings.Split(strings.ToLower(host), ".")
	for _, rest := range [][]string{parts, parts[1:]} {
		rest = append(slices.Clone(rest), e.Namespace)
		if len(rest) > 1 {
			if service, err := e.Client.CoreV1().Services(rest[1]).Get(ctx, rest[0], metav1.GetOptions{}); err == nil {
				return service
			}
		}
	}
	return nil
}

func (e *Explainer) otherServices(ctx context.Context, host string) []string {
	services, err := e.Client.CoreV1().Services(e.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil || strings.Contains(host, ".") {
		return nil
	}
	var names []string
	for _, service := range services.Items {
		names = append(names, service.Name)
	}
	return []string{fmt.Sprintf("the namespace %s has no Service %s%s", e.Namespace, host, suggest.Hint(host, names))}
}

// withoutFacts explains a Pod from which the relay holds its facts back.
func withoutFacts(fit api.Fit) (reason Reason, fix string) {
	switch fit {
	case api.FitUnknown:
		return WaitingForLabels, "wait for the Node's labels; if they do not come, run slurmgate doctor"
	case api.RuledOut:
		return WrongHardware, "delete the Pod, unless a worker controller does; slurmgate pool-labels keeps an autoscaler from ordering such Nodes"
	}
	return WaitingForClaim, "fix what is named; the Pod then starts by itself within 30 s"
}
