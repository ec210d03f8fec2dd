// Package health reads what monitors and clouds write on a Node: faults, and notices of maintenance.
package health

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// builtin has the syntax of slurm.health-signals. docs/health.md says where each name is from.
const builtin = `
	MemoryPressure, DiskPressure, PIDPressure, Ready=False, Ready=Unknown,

	KernelDeadlock, ReadonlyFilesystem, XfsShutdown, CperHardwareErrorFatal, DiskBadBlock,

	gpu:Gpu*Watch, gpu:SysLogsXIDError, gpu:SysLogsSXIDError, gpu:SysLogsGPUFallenOff, gpu:NVSwitchFatalError, gpu:NVSwitchDown,

	gpu:AcceleratedHardwareReady=False, ContainerRuntimeReady=False, KernelReady=False, NetworkingReady=False, StorageReady=False,
	ending:taint:aws-node-termination-handler/spot-itn, ending:taint:aws-node-termination-handler/scheduled-maintenance,
	ending:taint:aws-node-termination-handler/asg-lifecycle-termination,

	gpu:XidCriticalError, ending:taint:cloud.google.com/impending-node-termination, ending:taint:cloud.google.com/maintenance-window-started,
	ending:label:cloud.google.com/active-node-maintenance=ONGOING,

	gpu:GPUMissing, gpu:NVLinkStatusInactive, gpu:XIDErrors, gpu:GPUXIDErrors, gpu:GPUClockThrottling, gpu:UnhealthyNvidiaDevicePlugin,
	IBLinkFlapping, FilesystemCorruptionProblem, ending:PreemptionScheduled,

	gpu:AMDGPUProblem, gpu:taint:amd-gpu-unhealthy, gpu:label:metricsexporter.amd.com.gpu.*.state=unhealthy,

	gpu:Gcm*Problem,

	HardwareIssuesSuspected, NebiusMaintenanceScheduled`

// source is the part of a Node that has a signal.
type source string

const (
	condition source = ""
	taint     source = "taint:"
	label     source = "label:"
)

// effect is what a signal means for the Node's workers.
type effect string

const (
	sickens     effect = ""
	sickensGPUs effect = "gpu:"
	ends        effect = "ending:"
)

// row is a signal. Its name and its bad value are in lower case, and an empty value is any.
type row struct {
	effect      effect
	source      source
	name, value string
}

// patterns are names in lower case, in which a star stands for any text.
type patterns []string

func (p patterns) match(name string) bool {
	return slices.ContainsFunc(p, func(pattern string) bool { return matches(pattern, name) })
}

func matches(pattern, name string) bool {
	// For path.Match, a star stops at a slash.
	matched, _ := path.Match(strings.ReplaceAll(pattern, "/", " "), strings.ReplaceAll(strings.ToLower(name), "/", " ")) // A bad pattern matches nothing.
	return matched
}

// Table has the signals that count.
type Table struct {
	rows    []row
	removed patterns
}

var rowSyntax = regexp.MustCompile(`^(-?) *(gpu:|ending:)? *(taint:|label:)? *([a-z0-9*][\w*./-]*) *(?:= *([\w.-]+))?$`)

// Parse returns the built-in table, with the rows that a list adds and removes.
func Parse(list string) (t Table, err error) {
	for _, item := range slurm.SplitList(strings.ReplaceAll(list, "\n", ",") + "," + builtin) {
		parts := rowSyntax.FindStringSubmatch(strings.ToLower(item))
		if parts == nil {
			return Table{}, fmt.Errorf("%.80q is not a signal; write it like FanFailure, gpu:NVLinkReady=False, taint:example.com/broken or -DiskPressure", item)
		}
		r := row{effect(parts[2]), source(parts[3]), parts[4], parts[5]}
		switch {
		case parts[1] == "-":
			t.removed = append(t.removed, r.name)
			continue
		case r.source != condition:
		case r.value == "":
			r.value = "true"
		case !slices.Contains([]string{"true", "false", "unknown"}, r.value):
			return Table{}, fmt.Errorf("%.80q: a condition is True, False or Unknown; for a label, write label:NAME=VALUE", item)
		}
		t.rows = append(t.rows, r)
	}
	return t, nil
}

// find returns the first row for which a value is bad.
func (t Table) find(s source, name, value string) (row, bool) {
	for _, r := range t.rows {
		if r.source == s && (r.value == "" || strings.EqualFold(r.value, value)) && matches(r.name, name) {
			return r, true
		}
	}
	return row{}, false
}

// matters reports whether a condition of the table is bad, or not known to be good.
func (t Table) matters(c corev1.NodeCondition) bool {
	return slices.ContainsFunc(t.rows, func(r row) bool {
		return r.source == condition && (c.Status == corev1.ConditionUnknown || strings.EqualFold(r.value, string(c.Status))) && matches(r.name, string(c.Type))
	})
}
