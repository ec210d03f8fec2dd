package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/slurmgate/slurmgate/internal/installation"
	"github.com/slurmgate/slurmgate/internal/pools/config"
	"github.com/slurmgate/slurmgate/internal/pools/fleet"
	"github.com/slurmgate/slurmgate/internal/pools/report"
	"github.com/slurmgate/slurmgate/internal/text"
)

// poolsExamination is the part of a run that looks at the node pools.
type poolsExamination struct {
	examination
	// report is nil if there is a reportErr.
	report    *report.Report
	reportErr error
}

var poolsChecks = []struct {
	name string
	run  func(poolsExamination, context.Context) (Result, error)
	// needsReport leaves a check out while there is no fresh report. pools-server says why.
	needsReport bool
}{
	{"pools-certificates", poolsExamination.certificates, false},
	{"pools-access", poolsExamination.access, false},
	{"pools-server", poolsExamination.server, false},
	{"pools-config", poolsExamination.config, true},
	{"pools-api", poolsExamination.api, true},
	{"pools-autoscaler", poolsExamination.autoscaler, true},
	{"pools-orders", poolsExamination.orders, true},
	{"pools-tolerations", poolsExamination.tolerations, true},
	{"pools-nodes", poolsExamination.nodes, true},
}

// examinePools returns nothing in a cluster without pools. They are optional, so what the user may not read is only a warning.
func (e examination) examinePools(ctx context.Context) (results []Result) {
	p := poolsExamination{examination: e}
	p.report, p.reportErr = report.Read(ctx, e.Client.CoreV1().ConfigMaps(e.Namespace))
	if p.reportErr != nil {
		// The manifests of an earlier release have the Deployment, and no ConfigMap.
		_, err := e.Client.AppsV1().Deployments(e.Namespace).Get(ctx, installation.Pools, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err), err != nil && errors.Is(p.reportErr, report.ErrNoPools):
			return nil
		case err != nil:
			return []Result{{"pools-server", Warning, "node pools, if there are any, cannot be checked: " + p.reportErr.Error(), askAnotherUser}}
		}
	}
	for _, check := range poolsChecks {
		if check.needsReport && (p.reportErr != nil || p.report.Outdated() != "") {
			continue
		}
		result, err := check.run(p, ctx)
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

func (p poolsExamination) certificates(ctx context.Context) (Result, error) {
	if r, err := p.namedCertificate(ctx, installation.Pools, "the serving certificate"); err != nil || r.Status != OK {
		return r, err
	}
	r, err := p.namedCertificate(ctx, installation.Pools+"-client", "the autoscaler's certificate")
	if r.Status == OK {
		r.Message = "the server's and the autoscaler's are ready"
	}
	return r, err
}

func (p poolsExamination) access(ctx context.Context) (Result, error) {
	denied, err := installation.DeniedRight(ctx, p.Client, p.Namespace, installation.Pools, []authorizationv1.ResourceAttributes{
		{Verb: "watch", Resource: "nodes"},
		{Verb: "patch", Resource: "nodes"},
		{Namespace: p.Namespace, Verb: "create", Resource: "configmaps"},
		{Namespace: p.Namespace, Verb: "update", Resource: "configmaps", Name: fleet.JournalName},
	})
	if err != nil {
		return Result{}, err
	}
	if denied != nil {
		return failed(fmt.Sprintf("the account %s may not %s %s", installation.Pools, denied.Verb, denied.Resource), reapply), nil
	}
	_, problem, err := enforcedPolicy(ctx, p.Client, installation.Pools)
	if problem != "" {
		return failed(problem+", so the node pools' server could change any Node", reapply), err
	}
	return ok("the account has its roles, and its policy confines it"), err
}

func (p poolsExamination) server(ctx context.Context) (Result, error) {
	pods, err := p.Pods(ctx, installation.Pools)
	switch {
	case err != nil:
		return Result{}, err
	case len(readyOn(pods)) == 0:
		return failed("no Pod of "+installation.Pools+" is ready, so no pool grows or shrinks"+lastWords(pods), p.lookAt(installation.Pools)), nil
	case errors.Is(p.reportErr, report.ErrNoPools):
		return Result{Status: Warning, Message: "it is ready, but " + p.reportErr.Error() + ", so the pools cannot be checked", Fix: reapply}, nil
	case apierrors.IsForbidden(p.reportErr):
		return Result{}, p.reportErr
	case p.reportErr != nil:
		return Result{Status: Warning, Message: p.reportErr.Error(), Fix: "use the slurmgate of the cluster's release"}, nil //nolint:nilerr // The pools work without their report.
	case p.report.Outdated() != "":
		return Result{Status: Warning, Message: "it is ready, but " + p.report.Outdated(), Fix: "look again in a minute; then " + p.poolsLog()}, nil
	}
	var sizes []string
	for _, pool := range p.report.Pools {
		sizes = append(sizes, fmt.Sprintf("%s (%d of at most %d)", pool.Name, pool.Target, pool.Max))
	}
	return ok("it serves %s", text.Some(sizes)), nil
}

// lastWords returns the last line of a server that has ended, which names a mistake in its file or a refused token.
func lastWords(pods []corev1.Pod) string {
	for _, pod := range pods {
		for _, c := range pod.Status.ContainerStatuses {
			if ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); ended != nil && ended.ExitCode != 0 && ended.Message != "" {
				log := strings.TrimSpace(ended.Message)
				return fmt.Sprintf("; it ended with: %.500s", log[strings.LastIndex(log, "\n")+1:])
			}
		}
	}
	return ""
}

func (p poolsExamination) poolsLog() string {
	return p.command("logs deployment/" + installation.Pools)
}

func (p poolsExamination) config(context.Context) (Result, error) {
	if len(p.report.Warnings) > 0 {
		return Result{Status: Warning, Message: text.Some(p.report.Warnings), Fix: "edit the pools' Secret, and " + p.command("rollout restart deployment/"+installation.Pools)}, nil
	}
	return ok("the pools' file has no warning"), nil
}

func (p poolsExamination) api(context.Context) (Result, error) {
	switch {
	case p.report.ListIsStale():
		return failed(fmt.Sprintf("Cherry has not listed the servers for %s, so every order fails: %s", report.Age(p.report.Listed), p.report.Error),
			"check the token, and that the Pod can reach Cherry's API; "+p.poolsLog()), nil
	case p.report.Error != "":
		return Result{Status: Warning, Message: "the last round of requests failed: " + p.report.Error, Fix: "look again in a minute; then " + p.poolsLog()}, nil
	}
	return ok("Cherry lists the servers"), nil
}

func (p poolsExamination) autoscaler(ctx context.Context) (Result, error) {
	silence := p.report.AutoscalerSilence()
	if silence == "" {
		return ok("it calls the node pools' server"), nil
	}
	pods, err := p.Pods(ctx, installation.Pools)
	// The autoscaler's gRPC client waits up to two minutes before it connects again.
	const reconnectTime = 3 * time.Minute
	for _, age := range runningOn(pods) {
		if age < reconnectTime {
			return Result{Status: Warning, Message: silence, Fix: "look again in a few minutes"}, nil
		}
	}
	return failed(silence+", so no pool grows or shrinks", "run it as docs/pools.md says, and read its log; restart it if its certificate has been renewed"), err
}

// orders only warns: a pool that is out of stock is no error of the installation.
func (p poolsExamination) orders(ctx context.Context) (Result, error) {
	backOffs, _ := report.BackOffs(ctx, p.Client.CoreV1(), p.Namespace) // Without them, the failures still show.
	var problems []string
	for _, pool := range p.report.Pools {
		if reason, isBackedOff := backOffs[pool.Name]; isBackedOff {
			problems = append(problems, fmt.Sprintf("%s (the autoscaler has backed off: %s)", pool.Name, reason))
		} else if pool.Failed > 0 || pool.LastFailure.Within(report.LongestBackOff) {
			problems = append(problems, fmt.Sprintf("%s (%s)", pool.Name, pool.LastFailure))
		}
	}
	if len(problems) > 0 {
		return Result{Status: Warning, Message: "these pools failed to grow: " + text.Some(problems), Fix: "fix what is named, or add a pool with another plan or region"}, nil
	}
	return ok("none has failed lately"), nil
}

// tolerations finds, before a server is paid for, that its Node would never get the labels that lift the startup taint.
func (p poolsExamination) tolerations(ctx context.Context) (Result, error) {
	workers, err := p.nfdPods(ctx, "worker")
	if err != nil {
		return Result{}, err
	}
	sources, err := p.Pods(ctx, installation.Source)
	for _, pool := range p.report.Pools {
		taints := append(slices.Clone(pool.Template.Spec.Taints), corev1.Taint{Key: config.StartupTaint, Effect: corev1.TaintEffectNoSchedule})
		for _, part := range []struct {
			name string
			pods []corev1.Pod
		}{{"nfd-worker", workers}, {installation.Source, sources}} {
			if taint, found := untolerated(part.pods, taints); found {
				return failed(fmt.Sprintf("%s does not tolerate the taint %s, so a new node of the pool %s would get no labels", part.name, taint.ToString(), pool.Name),
					"give its DaemonSet the toleration {operator: Exists}"), nil
			}
		}
	}
	return ok("no taint of a pool keeps NFD's worker or the node source away"), err
}

// untolerated finds nothing if any of the Pods tolerates all the taints: a cluster may have several DaemonSets of NFD, or be in a rollout.
func untolerated(pods []corev1.Pod, taints []corev1.Taint) (taint corev1.Taint, found bool) {
	repels := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	for _, pod := range pods {
		if taint, found = schedulinghelper.FindMatchingUntoleratedTaint(logr.Discard(), taints, pod.Spec.Tolerations, repels, true); !found {
			break
		}
	}
	return taint, found
}

func (p poolsExamination) nodes(context.Context) (Result, error) {
	var tainted, absent []string
	for _, node := range p.report.Starting {
		if node.Overdue {
			tainted = append(tainted, node.String())
		}
	}
	for _, pool := range p.report.Pools {
		if pool.Joining > 0 && time.Since(pool.JoiningSince) > report.JoinTimeout {
			absent = append(absent, fmt.Sprintf("%s (for %s)", pool.Name, report.Age(pool.JoiningSince)))
		}
	}
	switch {
	case len(tainted) > 0:
		return failed(text.Some(tainted), "see that the node's driver is loaded, and that the pool promises only what its servers have"), nil
	case len(absent) > 0:
		return failed("these pools pay for a server that has no Node: "+text.Some(absent), "read cloud-init's log on the server, and check that the bootstrap token has not expired"), nil
	}
	return ok("no server is late in joining, or in getting its labels"), nil
}
