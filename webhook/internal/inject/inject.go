// Package inject decides what a Slurm Pod gains. An ordered list of steps fills
// a Plan, and one function turns that into the patch.
package inject

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/placement"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/webhook/internal/config"
	"github.com/slurmgate/slurmgate/webhook/internal/patch"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// steps run in this order. An error is the reason to deny the Pod.
var steps = []func(*Input, *Plan) error{
	addRoleLabel,
	warnOfGuessedContainer,
	checkAfter,
	findConfig,
	mountCopies,
	addNodeFacts,
	checkMemory,
	addLauncher,
	addShards,
	warnOfTopology,
	addSleepGate,
	addProlog,
	addCommands,
	addMunged,
	addAuth,
	addAgent,
	addLoginDrain,
	addProgram,
	addWorkerController, // It copies the Slurm container's variables and mounts, so it follows the steps that add any.
	addUpgradeGuard,
	addGate, // It follows the steps that give the gate a task.
	checkOwnPorts,
	completeContainers,
	shareUserWithMunged,
	runGateAsKeyOwner,
	warnOfMesh,
	warnOfLateHelpers,
	warnOfSlinky,
	addSearchDomain,
	addTolerations,
	addPlacement,
	checkPlacementAtGate,
	holdLoginNode,
	releaseScratch, // It follows the steps that add volumes.
}

// Scope is what only a server knows about a Pod.
type Scope struct {
	// Namespace is the request's. Without one, the Pod's own holds.
	Namespace string
	// Unrelayed is set where the relay does not work.
	Unrelayed bool
	// Copies is set where a relay will make the accepted copies that the Pod mounts.
	Copies bool
	// ClusterDomain is that of the cluster's DNS. Without one, it is cluster.local.
	ClusterDomain string
	// Owner is the kind of the workload, if the Pod is a template.
	Owner string
	// HasConfigMap reports, from memory, whether a ConfigMap is known to exist. It may be nil.
	HasConfigMap func(namespace, name string) bool
}

// Input is what the steps read. None of them changes it.
type Input struct {
	Scope
	Pod     *podspec.Pod
	Config  *config.Config
	Request annotations.Request
	// Main is the container that runs Slurm.
	Main *corev1.Container
	// unguarded is set if the Pod cannot have the upgrade guard.
	unguarded bool
	// anywhere is set if the manifest leaves its namespace to whoever applies it.
	anywhere bool
}

func (in *Input) ownedBy(kind string) bool { return in.Owner == kind || in.Pod.OwnedBy(kind) }

func (in *Input) hasConfigMap(name string) bool {
	return in.HasConfigMap != nil && in.HasConfigMap(in.Namespace, name)
}

// Result is the decision on a Pod.
type Result struct {
	// Patch is empty for a Pod that is left alone or denied.
	Patch    patch.Patch
	Warnings []string
	// Role is empty if the Pod names none that is known.
	Role slurm.Role
	// GenerateName stands for the name of a Pod that has none yet.
	GenerateName string
	// Required is what the annotations and the role demand of a node.
	Required []placement.Requirement
}

// Inject decides on a Pod or a Pod template, given as JSON. An error is the reason to deny it.
func Inject(content []byte, config *config.Config, scope Scope) (Result, error) {
	pod, err := podspec.Decode(content)
	if err != nil {
		return Result{}, err
	}
	named := cmp.Or(scope.Namespace, pod.Namespace)
	scope.Namespace = cmp.Or(named, metav1.NamespaceDefault)
	in, plan := &Input{Scope: scope, Pod: pod, Config: config, anywhere: named == ""}, newPlan()
	result := Result{GenerateName: pod.GenerateName}
	result.Role, _ = slurm.ParseRole(pod.Annotations[annotations.Role]) // The steps report the error.
	if !skip(in, plan) {
		result.Patch, err = run(in, plan)
	}
	result.Warnings, result.Required = plan.Warnings, plan.Required
	return result, err
}

// skip reports whether the Pod is to be left alone.
func skip(in *Input, plan *Plan) bool {
	pod := in.Pod
	switch unsupported := annotations.Unfit(pod.Annotations, &pod.Spec); {
	case !annotations.Enabled(pod.Annotations):
		if keys := slices.DeleteFunc(annotations.Ours(pod.Annotations), func(key string) bool { return key == annotations.Role }); len(keys) > 0 {
			plan.warn("without %s nothing is injected, and these have no effect: %s", annotations.Role, strings.Join(keys, ", "))
		}
	case slices.ContainsFunc(pod.Spec.InitContainers, podspec.Named(api.GateName)):
	case !in.Config.Namespaces.Include(in.Namespace):
		plan.warn("%s is ignored: slurmgate's configuration does not list the namespace %s", annotations.Role, in.Namespace)
	case unsupported != "":
		plan.warn("%s is ignored: %s", annotations.Role, unsupported)
	default:
		return false
	}
	return true
}

// lacking says what a Pod of each role loses if it cannot have its defaults.
var lacking = map[slurm.Role]string{
	slurm.Worker:     "this worker gets no agent, so deleting it ends its jobs",
	slurm.Login:      "this login Pod does not drain, so deleting it ends its srun and salloc",
	slurm.Controller: "nothing guards an upgrade of this slurmctld",
	slurm.Accounting: "nothing guards an upgrade of this slurmdbd",
}

func run(in *Input, plan *Plan) (p patch.Patch, err error) {
	in.Request, err = annotations.Parse(in.Pod.Annotations, in.Config.Catalog)
	if plan.Warnings = in.Request.Warnings; err != nil {
		return p, err
	}
	if in.Main, err = in.Pod.SlurmContainer(in.Request.Container, in.Request.Role); err != nil {
		return p, err
	}
	if p, err = runSteps(in, plan); err == nil || lacking[in.Request.Role] == "" {
		return p, err
	}
	// What a Pod gets by default must not be the reason to deny it.
	bare, barePlan := *in, newPlan()
	bare.Request.DrainTimeout, bare.Request.ManageNode = cmp.Or(in.Request.DrainTimeout, new(time.Duration(0))), cmp.Or(in.Request.ManageNode, new(false))
	bare.unguarded, barePlan.Warnings = true, slices.Clone(in.Request.Warnings)
	barePlan.warn("%s: %v", lacking[in.Request.Role], err)
	if p, err = runSteps(&bare, barePlan); err == nil {
		*plan = *barePlan
	}
	return p, err
}

func runSteps(in *Input, plan *Plan) (patch.Patch, error) {
	for _, step := range steps {
		if err := step(in, plan); err != nil {
			return patch.Patch{}, err
		}
	}
	p := patchFor(in.Pod, plan)
	return p, p.Err
}
