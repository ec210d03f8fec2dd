package impact

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm/lint"
	"github.com/slurmgate/slurmgate/internal/text"
)

// reexecutes is the first release whose reconfigure starts the daemons anew.
const reexecutes lint.Release = 2311

// restartRule is a setting that scontrol reconfigure does not change, or not without losing jobs.
type restartRule struct {
	key string
	// item is set if only that item of a list matters.
	item string
	// fallback is the value without the line, as valueIn returns it.
	fallback string
	// workers is set if every slurmd must restart too.
	workers bool
	// before is the first release that needs no restart; zero for none.
	before lint.Release
	// loses says which jobs do not outlive the restart.
	loses loss
}

type loss int

const (
	noJobs loss = iota
	// startedJobs are on workers that keep the old setting while they drain, and that slurmctld can no longer talk to.
	startedJobs
	// allJobs are in the saved state, which slurmctld does not find.
	allJobs
)

// restartRules are from slurm.conf(5) and scontrol(1) of each release, and from slurmctld's read_config.c.
var restartRules = []restartRule{
	// The daemons keep their listening sockets and their authentication.
	{key: "AuthType", fallback: "munge", workers: true, loses: startedJobs},
	{key: "CredType", fallback: "munge", workers: true, loses: startedJobs},
	{key: "TLSType", fallback: "none", workers: true, loses: startedJobs},
	{key: "SlurmctldPort", fallback: "6817", workers: true, loses: startedJobs},
	{key: "SlurmdPort", fallback: "6818", workers: true, loses: startedJobs},
	{key: "CommunicationParameters", item: "EnableIPv6", workers: true},
	{key: "CommunicationParameters", item: "DisableIPv4", workers: true, loses: startedJobs},
	{key: "CommunicationParameters", item: "NoInAddrAny", workers: true},
	{key: "CommunicationParameters", item: "NoCtldInAddrAny"},
	// A daemon that starts anew with another of these ends, or does not find its jobs.
	{key: "ClusterName", workers: true},
	{key: "SlurmctldHost", workers: true},
	{key: "SlurmUser", fallback: "root", workers: true, loses: startedJobs},
	{key: "SlurmdUser", fallback: "root", workers: true, loses: startedJobs},
	{key: "StateSaveLocation", fallback: "/var/spool", loses: allJobs},
	{key: "SlurmdSpoolDir", fallback: "/var/spool/slurmd", workers: true},
	{key: "SelectType", workers: true},
	{key: "SwitchType", fallback: "none", workers: true, loses: startedJobs},
	{key: "AccountingStorageType", fallback: "none"},
	// Older daemons read their files in place. A change of MaxNodeCount or of the nodes' names ends slurmctld.
	{key: "NodeName", workers: true, before: reexecutes},
	{key: "MaxNodeCount", before: reexecutes},
	{key: "AccountingStorageEnforce", before: reexecutes},
	{key: "BurstBufferType", before: reexecutes},
	{key: "CoreSpecPlugin", fallback: "none", workers: true, before: reexecutes},
	{key: "GresTypes", workers: true, before: reexecutes},
	{key: "JobContainerType", fallback: "none", workers: true, before: reexecutes},
	// An older slurmctld goes on if this plugin fails to load, and ends at its next start, when the last good files are gone.
	{key: "JobSubmitPlugins", before: reexecutes},
	{key: "MaxJobCount", fallback: "10000", before: reexecutes},
	{key: "PluginDir", workers: true, before: reexecutes},
	{key: "PowerPlugin", before: reexecutes},
	{key: "ProctrackType", fallback: "cgroup", workers: true, before: reexecutes},
	{key: "SchedulerType", fallback: "backfill", before: reexecutes},
	{key: "SelectTypeParameters", before: reexecutes},
	{key: "SchedulerParameters", item: "no_backup_scheduling", before: reexecutes},
	{key: "SlurmctldParameters", item: "enable_configless", before: reexecutes},
}

func (rule restartRule) name() string {
	if rule.item != "" {
		return rule.key + "=" + rule.item
	}
	return rule.key
}

// valueIn returns the setting in a form that ignores how it is spelled.
func (rule restartRule) valueIn(o outline, release lint.Release) string {
	last, isSet := o.last(rule.key)
	switch {
	case rule.item != "":
		return fmt.Sprint(o.hasParameter(rule.key, rule.item))
	case rule.key == "NodeName", rule.key == "SlurmctldHost":
		// Each of these lines counts.
		var pairs []string
		for _, s := range o {
			for i := 0; sets(s, rule.key) && i < len(s.Keys); i++ {
				// A reconfigure does change the nodes' features and weights.
				if key := strings.ToLower(s.Keys[i]); !slices.Contains([]string{"feature", "features", "weight"}, key) {
					pairs = append(pairs, key, s.Values[i])
				}
			}
		}
		return strings.Join(pairs, " ")
	case !isSet && rule.key == "SelectType" && release < reexecutes:
		return "linear"
	case !isSet && rule.key == "SelectType":
		return "cons_tres"
	case !isSet:
		return rule.fallback
	case path.IsAbs(last.Values[0]):
		return path.Clean(last.Values[0])
	}
	// A plugin can be named with its type or without.
	items := strings.Split(strings.ToLower(last.Values[0]), ",")
	for i, item := range items {
		items[i] = item[strings.LastIndex(item, "/")+1:]
	}
	slices.Sort(items)
	return cmp.Or(strings.Join(items, ","), rule.fallback)
}

// changedRules returns the release's rules whose setting differs.
func changedRules(before, after outline, release lint.Release) []restartRule {
	return slices.DeleteFunc(slices.Clone(restartRules), func(rule restartRule) bool {
		return rule.before != 0 && release >= rule.before || rule.valueIn(before, release) == rule.valueIn(after, release)
	})
}

// Restart is what an edit needs in place of a reconfigure.
type Restart struct {
	// Workers is set if every slurmd must restart too.
	Workers bool

	release lint.Release
	// settings have their file and line.
	settings []string
}

// Restart tells whether the edit changes a setting that a reconfigure does not.
func (e Edit) Restart() (r Restart, needed bool) {
	r.release = e.release
	for _, rule := range e.restarts {
		r.Workers = r.Workers || rule.workers
		r.settings = append(r.settings, rule.name()+e.after.outline.where(rule.key).String())
	}
	return r, len(e.restarts) > 0
}

// String completes "The change is not applied: ".
func (r Restart) String() string {
	on, whom := "", "slurmctld"
	if r.release != 0 {
		on = fmt.Sprintf("on Slurm %v, ", r.release)
	}
	if r.Workers {
		whom = "slurmctld and of every worker"
	}
	return fmt.Sprintf("%s%s needs a restart of %s. Delete the Pods, or undo the change", on, text.Some(r.settings), whom)
}
