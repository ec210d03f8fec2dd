package reconfigure

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
	"github.com/slurmgate/slurmgate/internal/suggest"
)

// notice is an Event. The zero notice is none.
type notice struct {
	reason  api.ConfigEvent
	message string
}

func notApplied(reason api.ConfigEvent, why string) notice {
	return notice{reason, "The change is not applied: " + why}
}

// objection returns why an edition must not be applied, if there is a reason.
func objection(file string, e edition, rec *record, pods fleet) notice {
	if ready, has := e.files[path.Join(path.Dir(file), "ready")]; has && !conf.IsReady([]byte(ready)) {
		return notApplied(api.ReconfigureWaiting, `the file "ready" does not say true`)
	}
	open := e.files.opener(rec.Files)
	// What Slurm runs with already is not this change's fault.
	isOld := func(f conf.Finding) bool { return slices.Contains(rec.Running.Findings, fingerprint(f)) }
	findings, warnings := lint.Check(file, open, rec.Release)
	findings, warnings = slices.DeleteFunc(findings, isOld), slices.DeleteFunc(warnings, isOld)

	main, _ := readOutline(file, open)
	all := main
	for _, name := range slices.Sorted(maps.Keys(otherKeys)) {
		name = path.Join(path.Dir(file), name)
		other, broken := readOutline(name, open)
		all = slices.Concat(all, other)
		changed := func(file string) bool { return e.digests[file] != rec.Files[file] }
		// Slurm starts without these files, so an edit may remove one.
		_, exists := e.files[name]
		if exists && changed(name) || slices.ContainsFunc(other, func(s conf.Statement) bool { return changed(s.File) || changed(s.Target) }) {
			findings = slices.Concat(findings, broken, checkOtherFile(path.Base(name), other, rec.Release))
		}
	}
	if findings = append(findings, checkConfigless(main, e, rec, pods)...); len(findings) > 0 {
		return notApplied(api.ConfigInvalid, describe(findings))
	}
	if len(warnings) > 0 && !strings.EqualFold(strings.TrimSpace(e.holder.Annotations[annotations.Check]), "off") {
		return notApplied(api.ConfigInvalid, fmt.Sprintf(`%s. If that is meant, set %s: "off" on the ConfigMap until it is applied`, describe(warnings), annotations.Check))
	}
	if rules := changedRules(rec.Running.Settings, restartSettings(main, rec.Release), rec.Release); len(rules) > 0 {
		return notApplied(api.RestartNeeded, explainRestart(rules, main, rec.Release))
	}
	if findings := checkLaunched(file, all, e, rec, pods); len(findings) > 0 {
		return notApplied(api.RestartNeeded, describe(findings))
	}
	return notice{}
}

func describe(findings []conf.Finding) string {
	const shown = 3
	var texts []string
	for _, f := range findings[:min(len(findings), shown)] {
		texts = append(texts, f.String())
	}
	if len(findings) > shown {
		texts = append(texts, fmt.Sprintf("and %d more", len(findings)-shown))
	}
	return strings.Join(texts, "; ")
}

var lineNumber = regexp.MustCompile(`:\d+`)

// fingerprint stays the same when a finding moves to another line.
func fingerprint(f conf.Finding) string { return digestOf(lineNumber.ReplaceAllString(f.Message, "")) }

// otherKeys are the keys of the other files that end a daemon if it cannot parse them, in any release up to otherKeysUpTo.
var otherKeys = map[string][]string{
	"cgroup.conf": strings.Fields(`AllowedDevicesFile AllowedKmemSpace AllowedRAMSpace AllowedSwapSpace CgroupAutomount CgroupJobIdPaths
		CgroupMountpoint CgroupPlugin CgroupReleaseAgentDir CgroupSlice ConstrainCores ConstrainDevices ConstrainKmemSpace ConstrainRAMSpace
		ConstrainSwapSpace EnableControllers EnableExtraControllers IgnoreSystemd IgnoreSystemdOnFailure MaxKmemPercent MaxRAMPercent MaxSwapPercent
		MemoryLimitEnforcement MemoryLimitThreshold MemorySwappiness MinKmemSpace MinRAMSpace SignalChildrenProcesses SystemdTimeout`),
	gresConf:        strings.Fields("AutoDetect Cores Count CPUs File Files Flags Link Links MultipleFiles Name NodeName Type"),
	"topology.conf": strings.Fields("BlockLevels BlockName BlockSizes LinkSpeed Nodes RingName SwitchName Switches"),
}

const otherKeysUpTo lint.Release = 2605

// checkOtherFile looks at the syntax and the keys, and not at the values.
func checkOtherFile(name string, o outline, release lint.Release) (findings []conf.Finding) {
	for _, s := range o {
		if s.Problem != "" {
			findings = append(findings, s.Finding(s.Problem))
		}
		for _, key := range s.Keys {
			if release <= otherKeysUpTo && !slices.ContainsFunc(otherKeys[name], func(known string) bool { return strings.EqualFold(key, known) }) {
				findings = append(findings, s.Finding(fmt.Sprintf("%.80q is not a key of %s%s", key, name, suggest.Hint(key, otherKeys[name]))))
			}
		}
		if len(findings) > 100 {
			break
		}
	}
	return findings
}

// checkConfigless finds the new Includes that slurmctld would not send along.
func checkConfigless(main outline, e edition, rec *record, pods fleet) (findings []conf.Finding) {
	if !main.hasParameter("SlurmctldParameters", "enable_configless") || !slices.ContainsFunc(pods, member.isConfigless) {
		return nil
	}
	for _, s := range main {
		if _, ours := e.files[s.Target]; ours && strings.Contains(s.Include, "/") && !slices.Contains(rec.Running.Includes, s.Include) {
			findings = append(findings, s.Finding("configless workers get an included file only if it lies beside slurm.conf, and is named without a directory"))
		}
	}
	return findings
}
