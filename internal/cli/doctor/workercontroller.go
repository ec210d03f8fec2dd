package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/controller/reconfigure"
	"github.com/slurmgate/slurmgate/internal/controller/workers"
	"github.com/slurmgate/slurmgate/internal/installation"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/text"
)

// leaseTime is how long a new worker controller may take to get its Lease. It first waits for slurmctld.
const leaseTime = time.Minute

func (s slurmExamination) noWorkerController() (r Result, none bool) {
	none = !slices.ContainsFunc(s.namespaces, func(n slurmNamespace) bool { return len(n.controllers.Pods) > 0 || n.controllers.Manage("") })
	return ok("no Pod %s has %s", s.where, annotations.ManageWorkers), none
}

func (s slurmExamination) workersAccess(ctx context.Context) (Result, error) {
	if r, none := s.noWorkerController(); none {
		return r, nil
	}
	var problems, fixes []string
	for _, n := range s.namespaces {
		// reconfigures has every account.
		reconfigures := map[string]bool{}
		for _, pod := range n.controllers.Pods {
			account := cmp.Or(pod.Spec.ServiceAccountName, "default")
			reconfigures[account] = reconfigures[account] || kube.Reconfigures(pod)
		}
		for _, account := range slices.Sorted(maps.Keys(reconfigures)) {
			found := len(problems)
			for _, binding := range []struct{ scope, kind, effect string }{
				{n.name, "RoleBinding", "its worker controller cannot start"},
				{"", "ClusterRoleBinding", "a cordon drains no worker"},
			} {
				denied, err := installation.DeniedRight(ctx, s.client, n.name, account, workers.Rights(binding.scope))
				if err != nil {
					return Result{}, err
				}
				if denied != nil {
					problems = append(problems, fmt.Sprintf("the account %s/%s lacks its %s (it may not %s %s, so %s)", n.name, account, binding.kind, denied.Verb, denied.Resource, binding.effect))
					fixes = append(fixes, workers.BindingCommand(binding.scope, n.name+":"+account))
				}
			}
			if !reconfigures[account] || len(problems) > found {
				continue
			}
			denied, err := installation.DeniedRight(ctx, s.client, n.name, account, reconfigure.Rights(n.name))
			if err != nil {
				return Result{}, err
			}
			if denied != nil {
				problems = append(problems, fmt.Sprintf("the account %s/%s may not %s %s, so %s applies no edit", n.name, account, denied.Verb, denied.Resource, annotations.Reconfigure))
				fixes = append(fixes, reapply)
			}
		}
	}
	if len(problems) > 0 {
		return failed(text.Some(problems), strings.Join(fixes, "; ")), nil
	}
	return ok("the account of every worker controller has its roles"), nil
}

func (s slurmExamination) workersPolicy(ctx context.Context) (Result, error) {
	if r, none := s.noWorkerController(); none {
		return r, nil
	}
	for _, policy := range []struct{ name, kind string }{{installation.WorkersPolicy, "Pod"}, {installation.WorkersCopiesPolicy, "ConfigMap"}} {
		if _, problem, err := enforcedPolicy(ctx, s.client, policy.name); problem != "" || err != nil {
			return failed(problem+", so a worker controller could change or delete any "+policy.kind+" of its namespace", reapply), err
		}
	}
	return ok("it confines the worker controllers"), nil
}

func (s slurmExamination) workerController(context.Context) (Result, error) {
	var failures, warnings []Result
	for _, n := range s.namespaces {
		switch r := n.judgeController(); r.Status {
		case Failed:
			failures = append(failures, r)
		case Warning:
			warnings = append(warnings, r)
		}
	}
	if all := slices.Concat(failures, warnings); len(all) > 0 {
		var messages []string
		for _, r := range all {
			messages = append(messages, r.Message)
		}
		return Result{Status: all[0].Status, Message: text.Some(messages), Fix: all[0].Fix}, nil
	}
	if r, none := s.noWorkerController(); none {
		return r, nil
	}
	return ok("each is active"), nil
}

func (n slurmNamespace) judgeController() Result {
	c, workerPods := n.controllers, n.withRole(slurm.Worker)
	if len(c.Pods) == 0 {
		i := slices.IndexFunc(workerPods, func(pod *corev1.Pod) bool {
			return strings.TrimSpace(pod.Annotations[annotations.MaxUnavailable]) != ""
		})
		if i < 0 || c.Manage("") {
			return Result{Status: OK}
		}
		return failed(fmt.Sprintf("%s has %s and its namespace has no worker controller to replace outdated Pods", nameOf(workerPods[i]), annotations.MaxUnavailable),
			"set "+annotations.ManageWorkers+`: "true" on the Pod of slurmctld`)
	}
	pod := c.Pods[0]
	logs := fmt.Sprintf("kubectl -n %s logs %s -c %s", n.name, pod.Name, api.WorkersName)
	// A namespace can have several Slurm clusters, each with a Lease of its own.
	left := slices.IndexFunc(workerPods, func(pod *corev1.Pod) bool { return status.WorkerOf(pod, c).Unknown == status.NoController })
	starting := slices.ContainsFunc(c.Pods, func(pod *corev1.Pod) bool { return time.Since(pod.CreationTimestamp.Time) < leaseTime })
	switch {
	case c.Manage("") && left < 0 && !c.LeasesRead:
		return Result{Status: Warning, Message: "the worker controller in " + nameOf(pod) + " runs, and you may not read its Lease", Fix: askAnotherUser}
	case c.Manage("") && left < 0:
		if slices.ContainsFunc(workerPods, func(pod *corev1.Pod) bool { return status.WorkerOf(pod, c).Unknown == status.SlurmUnreachable }) {
			return failed("slurmctld does not answer the worker controller in "+nameOf(pod), logs)
		}
		return Result{Status: OK}
	case starting:
		return Result{Status: Warning, Message: "the worker controller in " + nameOf(pod) + " is starting", Fix: "look again in a minute"}
	case c.Manage(""):
		return failed("no worker controller holds the Lease for the Slurm cluster of "+nameOf(workerPods[left]), "check the Pod with "+annotations.ManageWorkers+" of that cluster")
	case status.ControllerState(pod).Running == nil:
		return failed("the worker controller in "+nameOf(pod)+" is not running", "slurmgate explain -n "+n.name+" "+pod.Name)
	}
	return failed("the worker controller in "+nameOf(pod)+" holds no fresh Lease", "it needs its RoleBinding and an answer from slurmctld; "+logs)
}
