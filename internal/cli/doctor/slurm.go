package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/slurmgate/slurmgate/internal/cli/explain"
	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/text"
)

// slurmExamination is the part of a run that looks at the users' Slurm Pods.
type slurmExamination struct {
	client kubernetes.Interface
	// where is like "in the namespace slurm".
	where      string
	namespaces []slurmNamespace
}

type slurmNamespace struct {
	name        string
	pods        []*corev1.Pod
	controllers status.Controllers
	explainer   *explain.Explainer
	warnings    *status.Warnings
}

var slurmChecks = []struct {
	name string
	run  func(slurmExamination, context.Context) (Result, error)
}{
	{"slurmctld", slurmExamination.slurmctld},
	{"upgrade", slurmExamination.upgrade},
	{"backups", slurmExamination.backups},
	{"names", slurmExamination.names},
	{"workers-access", slurmExamination.workersAccess},
	{"workers-policy", slurmExamination.workersPolicy},
	{"worker-controller", slurmExamination.workerController},
	{"workers", slurmExamination.workers},
	{"isolation", slurmExamination.isolation},
	{"elastic", slurmExamination.elastic},
}

// examineSlurm only warns of what the user may not read, because Slurm's namespaces are often somebody else's.
func examineSlurm(ctx context.Context, client kubernetes.Interface, o Options) (results []Result) {
	s, readErr := readSlurmPods(ctx, client, o)
	for _, check := range slurmChecks {
		result, err := Result{}, readErr
		if err == nil {
			result, err = check.run(s, ctx)
		}
		if err != nil {
			result = failed(cannotCheck+err.Error(), askAnotherUser)
		}
		if apierrors.IsForbidden(err) {
			result.Status = Warning
		}
		result.Check = check.name
		results = append(results, result)
	}
	return results
}

func readSlurmPods(ctx context.Context, client kubernetes.Interface, o Options) (s slurmExamination, err error) {
	s = slurmExamination{client: client, where: "in any namespace"}
	var pods *corev1.PodList
	if o.AllNamespaces {
		pods, err = client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, status.SlurmPods)
	}
	if !o.AllNamespaces || apierrors.IsForbidden(err) {
		s.where = "in the namespace " + o.Namespace
		pods, err = client.CoreV1().Pods(o.Namespace).List(ctx, status.SlurmPods)
	}
	if err != nil {
		return s, err
	}
	groups := status.ByNamespace(pods.Items)
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		controllers, err := status.ReadControllers(ctx, client, name, groups[name])
		if err != nil {
			return s, err
		}
		s.namespaces = append(s.namespaces, slurmNamespace{
			name, groups[name], controllers, &explain.Explainer{Client: client, Namespace: name, Exec: o.Exec}, &status.Warnings{Client: client, Namespace: name},
		})
	}
	return s, nil
}

// withRole leaves out the Pods that are being deleted.
func (n slurmNamespace) withRole(role slurm.Role) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(n.pods), func(pod *corev1.Pod) bool { return !status.HasRole(pod, role) || pod.DeletionTimestamp != nil })
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func (s slurmExamination) slurmctld(ctx context.Context) (Result, error) {
	var crashing []string
	fix := ""
	for _, n := range s.namespaces {
		for _, pod := range n.withRole(slurm.Controller) {
			if explain.IsCrashLooping(pod) {
				f := n.explainer.Crash(ctx, pod)
				crashing = append(crashing, fmt.Sprintf("%s (%s)", nameOf(pod), strings.Join(append([]string{f.Message}, f.Details...), "; ")))
				fix = cmp.Or(fix, "fix what is named; slurmgate check finds most errors in a slurm.conf, and the whole log is in "+f.Fix)
			}
		}
	}
	if len(crashing) > 0 {
		return failed("slurmctld keeps crashing in "+text.Some(crashing), fix), nil
	}
	return ok("no controller Pod %s is in a crash loop", s.where), nil
}
