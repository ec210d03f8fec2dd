package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
	"github.com/slurmgate/slurmgate/internal/text"
)

// upgrade names the daemons that the upgrade guard holds.
func (s slurmExamination) upgrade(ctx context.Context) (Result, error) {
	var held []string
	fix := ""
	for _, n := range s.namespaces {
		for _, pod := range slices.Concat(n.withRole(slurm.Accounting), n.withRole(slurm.Controller)) {
			if f, is := n.explainer.HeldUpgrade(ctx, pod); is {
				held, fix = append(held, nameOf(pod)+" ("+f.Message+")"), cmp.Or(fix, f.Fix)
			}
		}
	}
	if len(held) > 0 {
		return failed("these wait to start: "+text.Some(held), fix), nil
	}
	return ok("no slurmctld or slurmdbd %s waits for an upgrade", s.where), nil
}

// backups says which controller is active, in each cluster that has several.
func (s slurmExamination) backups(ctx context.Context) (Result, error) {
	var lines []string
	result := Result{Status: OK}
	for _, n := range s.namespaces {
		controllers := n.explainer.Controllers(ctx)
		if len(controllers) < 2 {
			continue
		}
		states, active := make([]string, len(controllers)), slices.IndexFunc(controllers, func(c scontrol.Controller) bool { return c.Up })
		for i, c := range controllers {
			switch {
			case i == active:
				states[i] = c.Name + " is active"
			case c.Up:
				states[i] = c.Name + " stands by"
			default:
				states[i] = c.Name + " does not answer"
				result = failed("", cmp.Or(result.Fix, "slurmgate explain -n "+n.name+" "+c.Name))
			}
		}
		lines = append(lines, "in "+n.name+", the primary "+strings.Join(states, ", and the backup "))
	}
	result.Message = cmp.Or(strings.Join(lines, "; "), "no backup controller is known "+s.where)
	return result, nil
}

// names checks that the Slurm Pods can find each other by their bare names.
func (s slurmExamination) names(ctx context.Context) (Result, error) {
	var lacking []string
	for _, n := range s.namespaces {
		searches := func(pod *corev1.Pod) []string { return cmp.Or(pod.Spec.DNSConfig, &corev1.PodDNSConfig{}).Searches }
		relies := false
		for _, pod := range n.pods {
			switch {
			case pod.Status.Phase != corev1.PodRunning || pod.Spec.HostNetwork || !kube.IsReady(pod):
			case slices.ContainsFunc(searches(pod), func(domain string) bool { return strings.HasPrefix(domain, api.HostsService+".") }):
				relies = true
			case len(searches(pod)) == 0 && pod.Spec.DNSPolicy == corev1.DNSClusterFirst:
				lacking = append(lacking, nameOf(pod))
			}
		}
		if !relies {
			continue
		}
		_, err := s.client.CoreV1().Services(n.name).Get(ctx, api.HostsService, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return failed(fmt.Sprintf("the Service %s/%s is missing, so Slurm Pods do not find each other by name, and srun can stall for 10 s", n.name, api.HostsService),
				"the relay makes it within 5 minutes; leave room for it in a ResourceQuota, and read the log of slurmgate-webhook"), nil
		} else if err != nil {
			return Result{}, err
		}
	}
	if len(lacking) > 0 {
		return Result{Status: Warning, Message: "these Pods do not find the others by name, so srun can stall for 10 s: " + text.Some(lacking), Fix: "recreate them, in a namespace that the relay serves"}, nil
	}
	return ok("the Slurm Pods %s find each other by name", s.where), nil
}
