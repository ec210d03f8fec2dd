// Package annotations reads a Pod's slurm.* annotations.
package annotations

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/placement"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/suggest"
)

// Prefix begins every key.
const Prefix = "slurm."

// The keys on a Pod, but for those of placement.Rules. "make docs" copies each comment into the reference.
const (
	// Role is `controller` (or `slurmctld`, `master`), `worker` (`slurmd`, `compute`), `login` (`client`, `submit`), `accounting`
	// (`slurmdbd`) or `rest` (`slurmrestd`). It turns injection on.
	Role = Prefix + "role"
	// Controller is the controllers to wait for, as `host[:port]`, primary first. Default: those in slurm.conf or `--conf-server`.
	Controller = Prefix + "controller"
	// Config is the ConfigMap with slurm.conf, which is mounted at `/etc/slurm`. With `none`, nothing is mounted or checked.
	Config = Prefix + "config"
	// WaitFor is more ports to wait for, as `host:port`. `accounting` means the slurmdbd in slurm.conf.
	WaitFor = Prefix + "wait-for"
	// Timeout is when the gate gives up, such as `90s`; `0` means never. Default: the webhook's `timeout`; else never under
	// `restartPolicy: Always`, and `15m` otherwise.
	Timeout = Prefix + "timeout"
	// Template is the name of the gate's template. Default: `default`.
	Template = Prefix + "template"
	// CommandsImage is an image to copy `slurm.commands-dir` from. It needs no shell.
	CommandsImage = Prefix + "commands-image"
	// CommandsDir is a directory of that image, which appears at the same path in the Pod's containers. System directories such as
	// `/usr/bin` are refused.
	CommandsDir = Prefix + "commands-dir"
	// Container is the name of the container that runs Slurm. Default: the container that looks like it, or else the one
	// that `kubectl.kubernetes.io/default-container` names.
	Container = Prefix + "container"
	// After is the init containers that must start before the gate, such as a VPN sidecar.
	After = Prefix + "after"
	// MungeSecret is the Secret with the munge key. The Pod gets a munged sidecar.
	MungeSecret = Prefix + "munge-secret"
	// AuthSecret is the Secret with `slurm.key` or `slurm.jwks`, for auth/slurm. A Pod without a daemon gets a sackd sidecar.
	AuthSecret = Prefix + "auth-secret"
	// NodeFacts gives the Slurm container its Node's features and its own limits as variables. Default: `true` if the container
	// mentions `SLURMGATE_` or `run-slurmd`.
	NodeFacts = Prefix + "node-facts"
	// ManageNode keeps Slurm's record of a dynamic worker true: it is replaced if the Pod has other resources or features, and
	// the node is set down when slurmd stops. Default: `true`; `false` opts out.
	ManageNode = Prefix + "manage-node"
	// MemoryReserve is how much of a worker's memory limit is kept from jobs, such as `512Mi`. Default: 96Mi plus 2% of the limit.
	MemoryReserve = Prefix + "memory-reserve"
	// Shards lets so many jobs share each GPU of a worker, such as `4`. A job asks for `--gres=shard:1`. It needs `run-slurmd`, and `GresTypes=gpu,shard`.
	Shards = Prefix + "shards"
	// Prefer turns the listed hardware annotations, such as `storage,locality`, into preferences of weight 50.
	Prefer = Prefix + "prefer"

	// Upgrade starts a slurmctld or slurmdbd that the upgrade guard would hold, if `force`. That can lose every job or record.
	Upgrade = Prefix + "upgrade"
	// DrainTimeout is how long a deleted worker waits for its jobs, and a deleted login Pod for its `srun` and `salloc`, such as `90m` or `7d`. Default: as long as the jobs run, at
	// most `365d`. `0` ends the jobs with the Pod.
	DrainTimeout = Prefix + "drain-timeout"
	// ManageWorkers runs the worker controller beside the Slurm container, if `true`.
	ManageWorkers = Prefix + "manage-workers"
	// Reconfigure has the worker controller check and apply each edit of slurm.conf's ConfigMap. It needs `slurm.manage-workers`
	// on the same Pod. Default: `true`, if that Pod mounts the ConfigMap as a directory.
	Reconfigure = Prefix + "reconfigure"
	// MaxUnavailable is how many workers of an `OnDelete` StatefulSet the worker controller updates at once, such as `2` or `25%`.
	MaxUnavailable = Prefix + "max-unavailable"
	// Topology puts a dynamic worker into the switch tree that its Node's labels describe, if `true`.
	Topology = Prefix + "topology"
	// Elastic lets a StatefulSet's worker sleep until Slurm has a job for it, if `true`.
	Elastic = Prefix + "elastic"
	// Health drains a worker whose Node or device has a fault, and follows its Node's notices of maintenance. Default: `true`; `false` opts out.
	Health = Prefix + "health"
	// RecoveryTime is how long a worker must be healthy before it takes jobs again, such as `90s`. Default: `5m`.
	RecoveryTime = Prefix + "recovery-time"
	// MaxUnhealthy is how many workers the worker controller drains for faults at most, such as `3` or `10%`. It goes with
	// `slurm.manage-workers`. Default: `20%`, rounded up.
	MaxUnhealthy = Prefix + "max-unhealthy"
	// HealthSignals adds rows to the worker controller's table of faults and removes them, such as `FanFailure, -DiskPressure`. It goes with
	// `slurm.manage-workers`.
	HealthSignals = Prefix + "health-signals"
)

// The keys on a ConfigMap, which are not among Keys.
const (
	// Check decides what happens to mistakes in the ConfigMap's Slurm files. `strict` refuses any error or misspelt word,
	// `warn` only warns, and `off` skips the check. Default: an edit that adds an error is refused while running Slurm Pods
	// use the ConfigMap, and all else is a warning.
	Check = Prefix + "check"
)

// Keys returns every key that has an effect.
var Keys = sync.OnceValue(func() []string {
	keys := []string{
		Role, Controller, Config, WaitFor, Timeout, Template, CommandsImage, CommandsDir, Container, After, MungeSecret, AuthSecret, NodeFacts, ManageNode, Prefer,
		MemoryReserve, Shards, Upgrade, DrainTimeout, ManageWorkers, Reconfigure, MaxUnavailable, Topology, Elastic, Health, RecoveryTime, MaxUnhealthy, HealthSignals,
	}
	for _, rule := range placement.Rules {
		keys = append(keys, Prefix+rule.Name)
	}
	return slices.Clip(keys)
})

// NoConfig is the value of Request.Config that turns the slurm.conf check off.
const NoConfig = "none"

// Request is what a Pod asks for. A field is zero where its annotation is unset.
type Request struct {
	Role        slurm.Role
	Controllers []slurm.Endpoint
	// Config is a ConfigMap's name, or NoConfig.
	Config                     string
	WaitFor                    slurm.Dependencies
	Timeout                    *time.Duration
	Template                   string
	CommandsImage, CommandsDir string
	Container                  string
	After                      []string
	MungeSecret, AuthSecret    string
	NodeFacts, ManageNode      *bool
	Placement                  []placement.Requirement
	DrainTimeout               *time.Duration
	ManageWorkers, Topology    *bool
	Reconfigure                *bool
	Elastic                    *bool
	MaxUnavailable             *intstr.IntOrString
	// MemoryReserve is in bytes.
	MemoryReserve *int64
	ForceUpgrade  bool
	// Shards is the number for each GPU.
	Shards int

	Health        *bool
	RecoveryTime  *time.Duration
	MaxUnhealthy  *intstr.IntOrString
	HealthSignals string

	Warnings []string
}

// Enabled reports whether the annotations ask for injection. It agrees with the
// match condition in the webhook's manifest.
func Enabled(annotations map[string]string) bool {
	return strings.TrimSpace(annotations[Role]) != ""
}

// Unfit returns why a Pod is left alone whatever it asks for; empty if it is not.
func Unfit(annotations map[string]string, spec *corev1.PodSpec) string {
	switch _, mirror := annotations[corev1.MirrorPodAnnotationKey]; {
	case mirror:
		return "a mirror Pod only shows a static Pod, which runs as its file says"
	case spec.OS != nil && spec.OS.Name == corev1.Windows, spec.NodeSelector[corev1.LabelOSStable] == string(corev1.Windows):
		return "Slurm and its gate do not run on Windows"
	}
	return ""
}

// Ours returns the keys that are meant for slurmgate, sorted. One with a slash
// is in somebody's domain, such as slurm.example.com/queue.
func Ours(annotations map[string]string) []string {
	var keys []string
	for key := range annotations {
		if strings.HasPrefix(strings.ToLower(key), Prefix) && !strings.Contains(key, "/") {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

const (
	// maxValue bounds the lists, each of whose items is looked up or becomes an argument of the gate.
	maxValue = 4096
	// maxUnknown bounds the keys that get a warning with a suggestion.
	maxUnknown = 20
)

// reader collects every error, so that one denial names them all.
type reader struct {
	annotations map[string]string
	errs        []error
}

// read parses an annotation, unless it is unset or an empty list.
func read[T any](r *reader, key string, parse func(string) (T, error)) (value T) {
	text := strings.TrimSpace(r.annotations[key])
	if len(text) > maxValue {
		r.errs = append(r.errs, fmt.Errorf("%s: the value has %d characters, and the limit is %d", key, len(text), maxValue))
		return value
	}
	if key != Role && (text == "" || len(slurm.SplitList(text)) == 0) {
		return value
	}
	value, err := parse(text)
	if err != nil {
		r.errs = append(r.errs, fmt.Errorf("%s: %w", key, err))
	}
	return value
}

// Parse reads the annotations of a Pod for which they are Enabled.
func Parse(annotations map[string]string, catalog *hardware.Catalog) (Request, error) {
	r := &reader{annotations: annotations}
	request := Request{
		Role:           read(r, Role, slurm.ParseRole),
		Controllers:    read(r, Controller, slurm.ParseEndpoints),
		Config:         read(r, Config, parseConfig),
		WaitFor:        read(r, WaitFor, slurm.ParseDependencies),
		Timeout:        read(r, Timeout, parseTimeout),
		Template:       read(r, Template, parseName),
		CommandsImage:  read(r, CommandsImage, parseImage),
		CommandsDir:    read(r, CommandsDir, parseCommandsDir),
		Container:      read(r, Container, parseName),
		After:          read(r, After, parseContainers),
		MungeSecret:    read(r, MungeSecret, parseSecret),
		AuthSecret:     read(r, AuthSecret, parseSecret),
		NodeFacts:      read(r, NodeFacts, parseSwitch),
		ManageNode:     read(r, ManageNode, parseSwitch),
		DrainTimeout:   read(r, DrainTimeout, parseDrainTimeout),
		ManageWorkers:  read(r, ManageWorkers, parseSwitch),
		Reconfigure:    read(r, Reconfigure, parseSwitch),
		MaxUnavailable: read(r, MaxUnavailable, ParseMaxUnavailable),
		Elastic:        read(r, Elastic, parseSwitch),
		Topology:       read(r, Topology, parseSwitch),
		MemoryReserve:  read(r, MemoryReserve, ParseMemoryReserve),
		Shards:         read(r, Shards, api.ParseShards),
		ForceUpgrade:   read(r, Upgrade, parseForce),
		Health:         read(r, Health, parseSwitch),
		RecoveryTime:   read(r, RecoveryTime, parseTimeout),
		MaxUnhealthy:   read(r, MaxUnhealthy, ParseMaxUnavailable),
		HealthSignals:  read(r, HealthSignals, parseSignals),
		Warnings:       checkKeys(annotations),
	}
	request.readPlacement(r, catalog)
	if len(r.errs) > 0 {
		return request, errors.Join(r.errs...)
	}
	return request, request.checkCombinations()
}

func (request *Request) readPlacement(r *reader, catalog *hardware.Catalog) {
	preferred := read(r, Prefer, parsePreferred)
	for _, rule := range placement.Rules {
		requirements := read(r, Prefix+rule.Name, func(value string) ([]placement.Requirement, error) {
			return rule.Parse(value, catalog)
		})
		soft := slices.Contains(preferred, rule.Name)
		if soft && len(requirements) == 0 {
			request.warn("%s names %s, but %s%[2]s asks for nothing", Prefer, rule.Name, Prefix)
		}
		for _, requirement := range requirements {
			requirement.Soft = soft
			request.Placement = append(request.Placement, requirement)
		}
	}
}

func parsePreferred(value string) ([]string, error) {
	var known, names []string
	for _, rule := range placement.Rules {
		known = append(known, rule.Name)
	}
	for _, item := range slurm.SplitList(strings.ToLower(value)) {
		name, err := labels.ParseWord(strings.TrimPrefix(item, Prefix), known)
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

func (request *Request) checkCombinations() error {
	if len(request.Controllers) > 0 && !request.Role.NeedsController() {
		request.warn("%s: the role %s does not wait for a controller", Controller, request.Role)
	}
	if request.Role == slurm.Accounting && request.Config != "" && request.Config != NoConfig {
		request.warn("%s is ignored: the role accounting reads no slurm.conf", Config)
	}
	if request.ForceUpgrade && request.Role != slurm.Controller && request.Role != slurm.Accounting {
		request.warn("%s is ignored: it is for a controller or for slurmdbd", Upgrade)
	}
	if request.Role != slurm.Worker {
		request.ignoreWorkersKeys()
	}
	if (request.MaxUnhealthy != nil || request.HealthSignals != "") && !IsOn(request.ManageWorkers) {
		request.warn("%s and %s are ignored: they go on the Pod with %s", MaxUnhealthy, HealthSignals, ManageWorkers)
	}
	switch {
	case request.CommandsImage != "" && request.CommandsDir == "":
		return fmt.Errorf("%s needs %s, the directory to copy from %s", CommandsImage, CommandsDir, request.CommandsImage)
	case request.CommandsImage == "" && request.CommandsDir != "":
		return fmt.Errorf("%s needs %s, the image to copy %s from", CommandsDir, CommandsImage, request.CommandsDir)
	case request.AuthSecret != "" && request.MungeSecret != "":
		return fmt.Errorf("%s is for auth/slurm and %s for auth/munge; keep the one that AuthType in slurm.conf names", AuthSecret, MungeSecret)
	case IsOn(request.Topology) && request.NodeFacts != nil && !*request.NodeFacts:
		return fmt.Errorf("%s is one of the node facts, which %s turns off", Topology, NodeFacts)
	case IsOn(request.Reconfigure) && !IsOn(request.ManageWorkers):
		return fmt.Errorf(`%s is the work of the worker controller, so it needs %s: "true" on the same Pod`, Reconfigure, ManageWorkers)
	case request.Role == slurm.Accounting && IsOn(request.ManageWorkers):
		return fmt.Errorf("%s: the role accounting has no slurm.conf for scontrol; put it on the controller or on a login Pod", ManageWorkers)
	case request.Role == slurm.Accounting && request.WaitFor.Accounting:
		return fmt.Errorf("%s: the role accounting would wait for itself; name its database as host:port", WaitFor)
	}
	return nil
}

func (request *Request) ignoreWorkersKeys() {
	ignore := func(key string, set bool) {
		if set {
			request.warn("%s is ignored: the role %s is no Slurm node", key, request.Role)
		}
	}
	ignore(ManageNode, IsOn(request.ManageNode))
	if request.Role != slurm.Login {
		ignore(DrainTimeout, request.DrainTimeout != nil && *request.DrainTimeout > 0)
		request.DrainTimeout = nil
	}
	ignore(MaxUnavailable, request.MaxUnavailable != nil)
	ignore(Topology, IsOn(request.Topology))
	ignore(Elastic, IsOn(request.Elastic))
	ignore(MemoryReserve, request.MemoryReserve != nil)
	ignore(Shards, request.Shards > 0)
	ignore(Health, request.Health != nil)
	ignore(RecoveryTime, request.RecoveryTime != nil)
	request.MemoryReserve, request.Health, request.RecoveryTime, request.Shards = nil, nil, nil, 0
	request.ManageNode, request.MaxUnavailable, request.Topology, request.Elastic = nil, nil, nil, nil
}

// Drain returns for how long a deleted Pod waits for its jobs. By default that is as long as a grace period can sensibly be.
func (request *Request) Drain() time.Duration {
	if request.Role != slurm.Worker && request.Role != slurm.Login {
		return 0
	}
	return *cmp.Or(request.DrainTimeout, new(longestDrain))
}

// ManagesNode reports whether the Pod keeps its node's record true. A worker does by default.
func (request *Request) ManagesNode() bool {
	return request.Role == slurm.Worker && *cmp.Or(request.ManageNode, new(true))
}

// SaysYes reports whether a value turns a switch on.
func SaysYes(value string) bool {
	on, _ := parseSwitch(strings.TrimSpace(value)) // What is no switch is not on.
	return IsOn(on)
}

// SaysNo reports whether a value turns a switch off.
func SaysNo(value string) bool { return strings.EqualFold(strings.TrimSpace(value), "false") }

// IsOn reports whether a switch that is off by default is set to true.
func IsOn(value *bool) bool { return value != nil && *value }

func (request *Request) warn(format string, args ...any) {
	request.Warnings = append(request.Warnings, fmt.Sprintf(format, args...))
}

// checkKeys warns of the keys that have no effect.
func checkKeys(annotations map[string]string) (warnings []string) {
	known := Keys()
	for _, key := range Ours(annotations) {
		if len(warnings) < maxUnknown && !slices.Contains(known, key) {
			warnings = append(warnings, fmt.Sprintf("%.80q is not a slurmgate annotation%s, and is ignored", key, suggest.Hint(key, known)))
		}
	}
	return warnings
}
