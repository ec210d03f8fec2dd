package conf

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// Confinement is what slurm.conf and cgroup.conf ask slurmd to do to jobs.
type Confinement struct {
	// Plugin is CgroupPlugin in lower case, and Slice is CgroupSlice. Both have Slurm's defaults.
	Plugin, Slice string
	// Processes, Memory and Devices are set if cgroups are to confine those of each job.
	Processes, Memory, Devices bool
	// Cores is set if jobs are to be pinned, by either plugin.
	Cores bool
}

// NeedsV2 reports whether slurmd sets up cgroups as it starts on a Node with cgroup v2. It does that even if no plugin uses them.
func (c Confinement) NeedsV2() bool { return c.Plugin != "disabled" && c.Plugin != "cgroup/v1" }

// ReadConfinement reads the slurm.conf at path, and the cgroup.conf beside it. That need not exist.
func ReadConfinement(path string, open OpenFunc) Confinement {
	values := map[string]string{}
	keep := func(line Line) bool {
		values[strings.ToLower(line.Pairs[0].Key)] = line.Pairs[0].Value
		return true
	}
	Visit(path, open, keep)
	Visit(filepath.Join(filepath.Dir(path), "cgroup.conf"), open, keep)
	lower := func(key, otherwise string) string { return strings.ToLower(cmp.Or(values[key], otherwise)) }
	constrains := func(what string) bool {
		return strings.Contains(lower("taskplugin", ""), "cgroup") && slices.Contains([]string{"yes", "up", "true", "1"}, lower("constrain"+what, ""))
	}
	return Confinement{
		Plugin: lower("cgroupplugin", "autodetect"), Slice: cmp.Or(values["cgroupslice"], "system.slice"),
		Processes: strings.Contains(lower("proctracktype", "cgroup"), "cgroup"),
		// Slurm limits only memory that it also allocates.
		Memory:  constrains("ramspace") && strings.Contains(lower("selecttypeparameters", "memory"), "memory"),
		Devices: constrains("devices"),
		Cores:   constrains("cores") || strings.Contains(lower("taskplugin", ""), "affinity"),
	}
}
