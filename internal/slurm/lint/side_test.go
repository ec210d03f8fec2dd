package lint

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/slurmconfs"
)

func TestDirectoriesGetTheVerdictsOfRealDaemons(t *testing.T) {
	for _, d := range slurmconfs.Directories {
		for _, release := range []Release{2205, 2411, 2605} {
			if d.ForSlurmd && !slurmconfs.RunsSlurmd(release.String()) {
				continue
			}
			t.Run(fmt.Sprint(d.Name, " for ", release), func(t *testing.T) {
				errors, warnings := Check(MainFile, slurmconfs.Opener(d.ForRun(release.String(), 0)), release)
				expect.Equal(t, fmt.Sprint("errors ", errors), len(errors) > 0, strings.Contains(d.Refusers, release.String()))
				switch {
				case len(errors) > 0:
					expect.Contains(t, fmt.Sprint(errors), d.Finding)
				case d.Finding == "":
					expect.Equal(t, "warnings", fmt.Sprint(warnings), "[]")
				case len(warnings) > 0 || d.Refusers == "" && release < several:
					expect.Contains(t, fmt.Sprint(warnings), d.Finding)
				}
			})
		}
	}
}

func filesOf(pairs ...string) Files {
	files := Files{}
	for i := 0; i < len(pairs); i += 2 {
		files[pairs[i]] = []byte(pairs[i+1])
	}
	return files
}

const (
	withTree  = head + oneNode + "TopologyPlugin=topology/tree\n"
	lostChild = "SwitchName=top Switches=gone\n"
)

func TestJudgeTellsErrorsMisspellingsAndDoubtsApart(t *testing.T) {
	for name, c := range map[string]struct {
		files   Files
		release Release
		// want is the start of the only finding; empty for none.
		want string
	}{
		"a side file alone":           {filesOf(cgroupConf, "ConstrainCore=yes"), 0, `error cgroup.conf:1: no Slurm release has the key "ConstrainCore" (did you mean "ConstrainCores"?)`},
		"a topology alone":            {filesOf(topologyConf, lostChild), 0, "error topology.conf:1: "},
		"good side files alone":       {filesOf(cgroupConf, "CgroupPlugin=disabled", gresConf, "NodeName=a Name=gpu", topologyConf, "BlockName=a Nodes=n[1-4]"), 2411, ""},
		"a topology elsewhere":        {filesOf(MainFile, withTree), 2411, "doubt slurm.conf:5: TopologyPlugin: topology/tree needs a topology.conf"},
		"a topology.yaml elsewhere":   {filesOf(MainFile, head+oneNode+"PartitionName=p Topology=t"), 2605, `doubt slurm.conf:5: Topology: "t" needs a topology.yaml`},
		"a child in an unseen file":   {filesOf(MainFile, withTree, topologyConf, lostChild+"Include more"), 0, "doubt topology.conf:2: the included file"},
		"a file that some never read": {filesOf(topologyYAML, "[]"), 0, "misspelling topology.yaml:1: the list is empty"},
		"a file that all must read":   {filesOf(MainFile, head+oneNode+"PrologTimeout=5", topologyYAML, "[]"), 0, "error topology.yaml:1: the list is empty"},
		"a misspelt field":            {filesOf(topologyYAML, "- topology: a\n  flat: true\n  cluster_defaultt: true"), 2605, `misspelling topology.yaml:3: Slurm ignores the unknown field "cluster_defaultt" (did you mean "cluster_default"?)`},
		"a ring before its release":   {filesOf(topologyYAML, "{topology: a, ring: {rings: {ring: r, nodes: a}}}"), 2511, "error topology.yaml:1: ring is only in Slurm 26.05"},
		"a misspelt option":           {filesOf(gresConf, "AutoDetect=nvlm"), 0, `misspelling gres.conf:1: AutoDetect: Slurm ignores the unknown option "nvlm" (did you mean "nvml"?)`},
		"cgroups off too early":       {filesOf(cgroupConf, "CgroupPlugin=disabled"), 2311, `error cgroup.conf:1: CgroupPlugin: "disabled" is only in Slurm 24.05 and later`},
		"a key of the future":         {filesOf(cgroupConf, "ConstrainDreams=yes"), 2711, "doubt cgroup.conf:1: "},
	} {
		t.Run(name, func(t *testing.T) {
			report := Judge(MainFile, c.files.Opener(), c.release)
			var lines []string
			for weight, findings := range map[string][]conf.Finding{"error": report.Errors, "misspelling": report.Misspellings, "doubt": report.Doubts} {
				for _, f := range findings {
					lines = append(lines, fmt.Sprint(weight, " ", f))
				}
			}
			if got := strings.Join(lines, "\n"); !strings.HasPrefix(got, c.want) || len(lines) != min(len(c.want), 1) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAGateStaysShutOnlyForWhatNoReleaseCanAccept(t *testing.T) {
	for name, c := range map[string]struct {
		role           slurm.Role
		files          map[string]string
		errors, doubts int
	}{
		"a missing child":          {slurm.Controller, map[string]string{topologyConf: lostChild}, 1, 0},
		"a missing child, worker":  {slurm.Worker, map[string]string{topologyConf: lostChild}, 1, 0},
		"a missing child, login":   {slurm.Login, map[string]string{topologyConf: lostChild}, 0, 0},
		"a replaced topology.conf": {slurm.Worker, map[string]string{topologyConf: lostChild, topologyYAML: "{"}, 0, 1},
		"no topology.conf":         {slurm.Worker, map[string]string{}, 0, 1},
		"bad syntax":               {slurm.Worker, map[string]string{MainFile: head + oneNode, cgroupConf: "yes"}, 1, 0},
		"an include that may come": {slurm.Worker, map[string]string{MainFile: head + oneNode, cgroupConf: "Include later"}, 0, 1},
		"unknown keys":             {slurm.Worker, map[string]string{MainFile: head + oneNode + "Dreams=1", cgroupConf: "Dreams=1"}, 0, 2},
		"what run-slurmd replaces": {slurm.Worker, map[string]string{MainFile: head + oneNode + "GresTypes=gpu", gresConf: "Name=gpu File"}, 0, 1},
		"what the parser refuses":  {slurm.Login, map[string]string{MainFile: head + oneNode + "KillWait=x"}, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			if c.files[MainFile] == "" {
				c.files[MainFile] = withTree
			}
			config := ParseForPod(MainFile, slurmconfs.Opener(c.files), c.role)
			expect.Equal(t, fmt.Sprint(config.Errors), len(config.Errors), c.errors)
			expect.Equal(t, fmt.Sprint(config.Warnings), len(config.Warnings), c.doubts)
		})
	}
}

func TestAddedIgnoresMovedLinesAndCountsCopies(t *testing.T) {
	const twice, bad = "PartitionName=p\nPartitionName=p\n", "KilWait=1\n"
	errorsOf := func(lines string) []conf.Finding {
		return Judge(MainFile, filesOf(MainFile, head+lines).Opener(), 0).Errors
	}
	before := errorsOf(bad + twice)
	expect.Equal(t, "moved", len(Added(before, errorsOf("\n"+twice+bad))), 0)
	expect.Equal(t, "mended", len(Added(before, errorsOf(bad))), 0)
	expect.Equal(t, "a copy", fmt.Sprint(Added(before, errorsOf(bad+twice+bad))), `[slurm.conf:7: no Slurm release has the key "KilWait" (did you mean "KillWait"?)]`)
	expect.Equal(t, "another value", len(Added(errorsOf("KillWait=1:2"), errorsOf("KillWait=1:3"))), 1)
}

func TestAnySideFileCostsLittle(t *testing.T) {
	const size = 1 << 20
	fill := func(size int, format string) string { return slurmconfs.Repeat(size/(len(format)+3), format) }
	for name, file := range map[string][2]string{
		"unknown keys":    {cgroupConf, fill(size, "ConstrainCores%d=1\n")},
		"large lines":     {gresConf, fill(size, "NodeName=n[1-60000] Name=gpu Type=t%d\n")},
		"many devices":    {gresConf, fill(size, "Name=gpu File=/%d/[1-60000]\n")},
		"large switches":  {topologyConf, fill(size, "SwitchName=s%d Nodes=n[1-60000]\n")},
		"many children":   {topologyConf, fill(size, "SwitchName=s%d Switches=s[1-20000]\n")},
		"a deep tree":     {topologyConf, "SwitchName=s0 Nodes=a\n" + fill(size, "SwitchName=s%d Switches=s%[1]d0\n")},
		"a long list":     {topologyYAML, "[" + strings.Repeat("a,", size/2) + "]"},
		"a shorter list":  {topologyYAML, "[" + strings.Repeat("a,", size/9) + "]"},
		"deep YAML":       {topologyYAML, strings.Repeat("[", size/5)},
		"many topologies": {topologyYAML, fill(size/5, "- {topology: t%d, tree: {switches: {switch: s, nodes: 'n[1-60000]'}}}\n")},
	} {
		t.Run(name, func(t *testing.T) {
			open := filesOf(MainFile, withTree+"GresTypes=gpu\nMaxNodeCount=60000\n", file[0], file[1]).Opener()
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			Judge(MainFile, open, 0)
			runtime.ReadMemStats(&after)
			if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 300*size {
				t.Errorf("it allocated %d MiB", allocated>>20)
			}
		})
	}
}
