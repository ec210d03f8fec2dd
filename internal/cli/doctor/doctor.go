// Package doctor checks an installation from end to end.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/slurmgate/slurmgate/internal/cli/explain"
	"github.com/slurmgate/slurmgate/internal/installation"
)

// Status is how a check went.
type Status string

// The statuses. A warning is a risk, while all works.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Failed  Status = "failed"
)

// Result is that of one check.
type Result struct {
	Check   string `json:"check"`
	Status  Status `json:"status"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

func ok(format string, args ...any) Result {
	return Result{Status: OK, Message: fmt.Sprintf(format, args...)}
}

func failed(message, fix string) Result { return Result{Status: Failed, Message: message, Fix: fix} }

// examination is one run.
type examination struct {
	*installation.Installation
	// trialNamespace returns the namespace in which to try a Pod. It is looked up once.
	trialNamespace func() (string, error)
}

// checks are in the order of cause and effect, so the first failure is the one to fix.
var checks = []struct {
	name string
	run  func(examination, context.Context) (Result, error)
}{
	{"certificate", examination.certificate},
	{"ca-bundle", examination.caBundle},
	{"replicas", examination.replicas},
	{"injection", examination.injection},
	{"workload-check", examination.workloadCheck},
	{"config-check", examination.configCheck},
	{"relay", examination.relay},
	{"relay-policy", examination.relayPolicy},
	{"nfd", examination.nfd},
	{"node-labels", examination.nodeLabels},
	{"cluster-source", examination.clusterSource},
	{"cluster-inputs", examination.clusterInputs},
	{"cluster-labels", examination.clusterLabels},
}

// Options say where to look.
type Options struct {
	// Namespace is where a Pod is tried, and whose Slurm Pods are checked.
	Namespace string
	// AllNamespaces has the Slurm Pods of every namespace checked, if the user may list them.
	AllNamespaces bool
	// Exec is how workers are asked.
	Exec explain.Exec
}

// Examine runs every check. An error means that the cluster cannot be looked at.
func Examine(ctx context.Context, client kubernetes.Interface, o Options) ([]Result, error) {
	found, err := installation.Find(ctx, client)
	switch {
	case errors.Is(err, installation.ErrAbsent):
		return []Result{{"installation", Failed, err.Error(), "install it as docs/install.md says, or check --context"}}, nil
	case apierrors.IsForbidden(err):
		// The owner of one namespace can still have its Slurm Pods checked.
		return append([]Result{{"installation", Failed, cannotCheck + err.Error(), askAnotherUser}}, examineSlurm(ctx, client, o)...), nil
	case err != nil:
		return nil, err
	}
	results := []Result{{Check: "installation", Status: OK, Message: "in the namespace " + found.Namespace}}
	e := examination{found, sync.OnceValues(func() (string, error) { return servedNamespace(ctx, found, o.Namespace) })}
	for _, check := range checks {
		result, err := check.run(e, ctx)
		switch {
		case apierrors.IsNotFound(err):
			result = failed(err.Error(), reapply)
		case err != nil:
			result = failed(cannotCheck+err.Error(), askAnotherUser)
		}
		result.Check = check.name
		results = append(results, result)
	}
	results = append(results, e.examinePools(ctx)...)
	return append(results, examineSlurm(ctx, client, o)...), nil
}

const (
	cannotCheck    = "it cannot be checked: "
	askAnotherUser = "try again, as a user who may read that"
	reapply        = "install slurmgate again, with helm upgrade or kubectl apply"
)

// command returns a kubectl command for the installation's namespace.
func (e examination) command(args string) string { return "kubectl -n " + e.Namespace + " " + args }
