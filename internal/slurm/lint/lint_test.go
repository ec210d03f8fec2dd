package lint

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/slurmconfs"
)

// head is a good file of three lines.
const head = "ClusterName=lab\nSlurmctldHost=ctl\nPartitionName=all Nodes=ALL\n"

// oneNode keeps a file from being doubted for having none.
const oneNode = "NodeName=first\n"

// findings returns a line for each finding, errors first.
func findings(text string, release Release) string {
	errors, warnings := Check(MainFile, Files{MainFile: []byte(text)}.Opener(), release)
	var lines []string
	for _, f := range errors {
		lines = append(lines, fmt.Sprintf("error %d: %s", f.Line, f.Message))
	}
	for _, f := range warnings {
		lines = append(lines, fmt.Sprintf("warning %d: %s", f.Line, f.Message))
	}
	return strings.Join(lines, "\n")
}

func TestFindingsNameTheLineAndTheWayOut(t *testing.T) {
	for _, c := range []struct {
		lines   string
		release Release
		// want is the start of the only finding; empty for none.
		want string
	}{
		{"PartitionName=long Nodes=ALL MaxTme=1000", 0, `error 4: no Slurm release has the key "MaxTme" on a PartitionName line (did you mean "MaxTime"?)`},
		{"SlurmctldPorts=7000", 0, `error 4: no Slurm release has the key "SlurmctldPorts" (did you mean "SlurmctldPort"?)`},
		{"NodeName=a Memory=1000", 0, `error 4: no Slurm release has the key "Memory" on a NodeName line (did you mean "RealMemory"?)`},
		{"NodeSet=big Nodes=first Gres=gpu:4", 0, "error 4: Gres cannot stand here; it belongs on a NodeName line"},
		{"MaxTime=5", 0, "error 4: MaxTime cannot stand here; it belongs on a PartitionName line"},
		{"HashPlugin=hash/k12 KillWait=3", 0, "error 4: KillWait shares a line with HashPlugin"},
		{"partitionname = long \\\r\n MAXTIME=2days\r", 0, `error 4: MaxTime: "2days" is not a time`},
		{"PartitionName=a MaxTime=7- DefaultTime=1-2:3:4\nPartitionName=b MaxTime=-1 DefaultTime=unlimited", 0, ""},
		{"DefMemPerNode=1.048576e+06", 0, `error 4: DefMemPerNode: "1.048576e+06" is not a whole number`},
		{"DefMemPerNode=4k\nMaxJobCount=0x100\nKillWait=INFINITE", 0, ""},
		{"KillWait=abc", 0, `error 4: KillWait: "abc" is not a number`},
		{"KillWait=70000", 0, "error 4: KillWait: 70000 is more than 65535"},
		{"MaxJobCount=0", 0, "error 4: MaxJobCount: 0 is less than 1"},
		{"NodeName=a State=UP", 0, `error 4: State: Slurm does not know "UP"; it takes UNKNOWN, CLOUD`},
		{"NodeName=a Port=http", 0, `error 4: Port: "http" is neither a port`},
		{"PartitionName=p Default=ja", 0, `error 4: Default: Slurm does not know "ja"; it takes YES, NO`},
		{"DebugFlags=Gres,Backfil", 0, `error 4: DebugFlags: Slurm does not know "Backfil" (did you mean "Backfill"?)`},
		{"PropagateResourceLimits=memlock", 0, `error 4: PropagateResourceLimits: Slurm does not know "memlock"`},
		{"Licenses=a:2,b:many", 0, `error 4: Licenses: "b:many" is neither`},
		{"PartitionName=p TRESBillingWeights=CPU=x", 0, `error 4: TRESBillingWeights: "CPU=x" is not a resource with a weight`},
		{"AccountingStoreJobComment=YES", 0, "error 4: AccountingStoreJobComment: Slurm refuses this key now; use AccountingStoreFlags=job_comment"},

		{"SelectType=select/cons_tress", 0, `error 4: SelectType: Slurm has no plugin "select/cons_tress" (did you mean "select/cons_tres"?)`},
		{"SchedulerType=backfill", 0, `error 4: SchedulerType: Slurm has no plugin "backfill" (did you mean "sched/backfill"?)`},
		{"JobSubmitPlugins=lua,our_site", 0, `warning 4: JobSubmitPlugins: "our_site" is none of Slurm's own plugins`},
		{"ProctrackType=proctrack/cgroups", 0, "error 4: ProctrackType: Slurm has no plugin"},
		{"SlurmctldParameters=enable_configles", 0, `warning 4: SlurmctldParameters: Slurm ignores the unknown option "enable_configles" (did you mean "enable_configless"?)`},
		{"JobCompType=jobcomp/filetx", 0, "warning 4: JobCompType: Slurm has no plugin"},
		{"JobCompType=jobcomp/filetx", 2411, "error 4: JobCompType: Slurm has no plugin"},
		{"PartitionName=p QOS=high", 0, "warning 4: a QOS needs AccountingStorageType"},
		{"SlurmctldAddr=10.0..1", 0, "error 4: the controller's address"},
		{"SlurmctldAddr=10.0..1", 2411, "warning 4: the controller's address"},
		{"NodeName=c[0e-16]", 2605, "warning 4: NodeName: "},
		{"NodeName=c[e-16]", 2605, "error 4: NodeName: "},
		{"NodeSet=s Nodes=c[1-x]", 2605, "warning 4: Nodes: "},
		{"SlurmUser=slrum", 0, `warning 4: SlurmUser: the image must have a user "slrum" (did you mean "slurm"?)`},

		{"PreemptMode=CANCEL", 0, "error 4: PreemptMode: it needs a PreemptType"},
		{"PreemptMode=CANCEL\nInclude more.conf", 0, `warning 5: the included file "more.conf" is not in this ConfigMap`},
		{"MaxNodeCount=1\nNodeName=a,b", 2411, "error 4: MaxNodeCount: NodeName lines define more"},

		{"PartitionName=DEFAULT MaxTime=2d\nPartitionName=p\nPartitionName=q", 0, "error 4: MaxTime"},
		{"PartitionName=DEFAULT MaxTime=2d\nPartitionName=p MaxTime=5", 0, "warning 4: MaxTime"},
		{"SlurmdDebug=loud\nSlurmdDebug=info", 0, "warning 4: SlurmdDebug"},

		{"MetricsType=metrics/openmetrics", 0, ""},
		{"MetricsType=metrics/openmetrics", 2511, ""},
		{"MetricsType=metrics/openmetrics", 2411, "error 4: MetricsType is a key only in Slurm 25.11 and later"},
		{"SelectType=select/cons_res", 0, ""},
		{"SelectType=select/cons_res", 2411, `error 4: SelectType: "select/cons_res" is only in Slurm 23.02 and earlier`},
		{"SelectType=select/cons_res\nAuthType=auth/slurm", 0, `error 5: AuthType: "auth/slurm" is only in Slurm 23.11 and later; but with slurm.conf:4 the file needs Slurm 23.02 and earlier`},
		{"AccountingStorageLoc=/x", 0, "error 4: AccountingStorageLoc: Slurm refuses this key now"},
		{"CommunicationParameters=NoAddrCache", 0, "warning 4: CommunicationParameters: Slurm 23.11 and later ignore NoAddrCache"},
		{"CommunicationParameters=NoAddrCache", 2205, ""},
		{"SelectType=select/cons_tres\nMaxNodeCount=9", 2302, "warning 5: dynamic nodes need TreeWidth=65533"},
		{"SelectType=select/cons_tres\nMaxNodeCount=9\nTreeWidth=65533", 2205, ""},
		{"SelectType=select/cons_tres\nMaxNodeCount=9", 2311, ""},
		{"NodeName=a CPUs=16 Sockets=2 CoresPerSocket=8 ThreadsPerCore=2\nNodeName=b CPUs=6 ThreadsPerCore=2", 0, ""},
		{"GresTypes=gpu\nNodeName=a Gres=gpu:a100:4(S:0,2-3,5)", 0, ""},
		{"NodeName=w[1-2]-pod", 2411, ""},
		{"GetEnvTimeout=2", 0, ""},
		{"GetEnvTimeout=2", 2605, "warning 4: GetEnvTimeout: Slurm ignores this key now"},
		{"KeyOfTheFuture=1", 2711, `warning 4: no Slurm release has the key "KeyOfTheFuture" (judged as 26.05`},
	} {
		t.Run(fmt.Sprint(c.lines, " for ", c.release), func(t *testing.T) {
			got := findings(head+c.lines+"\n"+oneNode, c.release)
			if !strings.HasPrefix(got, c.want) || strings.Contains(got, "\n") || c.want == "" && got != "" {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAFileWithoutAPartitionIsAnErrorOnlyForTheReleaseThatRefusesIt(t *testing.T) {
	const text = "ClusterName=lab\nSlurmctldHost=ctl\n" + oneNode
	expect.Contains(t, findings(text, 0), "warning 0: there is no PartitionName")
	expect.Contains(t, findings(text, 2205), "error 0: there is no PartitionName")
}

func TestGoodFilesHaveNoFindingsInAnyRelease(t *testing.T) {
	for _, release := range append([]Release{0, 2711}, releases...) {
		for _, m := range slurmconfs.Good(release.String()) {
			errors, warnings := Check(MainFile, slurmconfs.Opener(m.ForRun(release.String(), 0)), release)
			expect.Equal(t, fmt.Sprint(m.Name, " for ", release), fmt.Sprint(errors, warnings), "[] []")
		}
	}
}

func TestWhatRealControllersAcceptHasNoError(t *testing.T) {
	for _, c := range slurmconfs.Cases {
		path, err := c.Write(t.TempDir())
		expect.NoError(t, err)
		if errors, _ := Check(path, conf.OpenFile, 0); (len(errors) > 0) != (c.Error != "") {
			t.Errorf("%s: the errors are %v", c.Name, errors)
		}
	}
}

func TestParseReleaseTakesWhatPeopleAndSlurmWrite(t *testing.T) {
	for version, want := range map[string]Release{
		"24.11": 2411, "24.11.5": 2411, " slurm 22.05.8\n": 2205, "slurm-wlm 26.05.5": 2605, "v25.5": 2505, "27.05.0-0rc1": 2705,
		"": 0, "24": 0, "24.10": 0, "21.08": 0, "latest": 0,
	} {
		got, err := ParseRelease(version)
		expect.Equal(t, version, got, want)
		expect.Equal(t, version+" fails", err != nil, want == 0)
	}
}

func TestTheTablesReferOnlyToWhatExists(t *testing.T) {
	used := map[string]bool{"bool": true, "rlimits": true}
	var kinds []*lineKind
	for _, g := range grammars() {
		kinds = slices.AppendSeq(kinds, maps.Values(g))
	}
	for _, kind := range kinds {
		for key, rows := range kind.keys {
			var seen releaseSet
			for _, r := range rows {
				if valueTypes[r.valueType] == nil || r.releases == 0 || r.releases&seen != 0 {
					t.Errorf("%s: %s has an unknown type, no release, or two rows for one release", kind.name, key)
				}
				seen |= r.releases
				if slices.Contains([]string{"one", "exactly", "list", "options", "plugin"}, r.valueType) {
					used[r.arguments[0]] = true
					expect.Equal(t, key+" has words", len(wordSets()[r.arguments[0]]) > 0, true)
				}
			}
		}
	}
	for name := range wordSets() {
		expect.Equal(t, name+" is used", used[name], true)
	}
	for _, r := range rules {
		expect.Equal(t, r.key+" is a key", grammars()[MainFile][settings].keys[strings.ToLower(r.key)] != nil, true)
	}
}

func TestAnyConfigMapCostsLittle(t *testing.T) {
	const size = 1 << 20
	fill := func(line string) string {
		var text strings.Builder
		for i := 0; text.Len() < size; i++ {
			text.WriteString(strings.ReplaceAll(line, "#", fmt.Sprint(i)))
		}
		return text.String()
	}
	for name, files := range map[string][2]string{
		"unknown keys":          {fill("PriorityWeightJob#=1\n")},
		"unknown pairs":         {"NodeName=a" + fill(" a=#")},
		"unknown options":       {fill("SchedulerParameters=bf_max_job_tst#\n")},
		"a long list":           {"DebugFlags=" + fill("Sack,")},
		"many plugins":          {"TaskPlugin=" + fill("none,")},
		"long numbers":          {"MaxJobId=" + fill("#")},
		"bad defaults":          {"PartitionName=DEFAULT MaxTime=x State=x Shared=x\n" + fill("PartitionName=p# MaxTime=1 State=UP Shared=NO\n")},
		"a line for each node":  {fill("NodeName=n# CPUs=4\n")},
		"a million nodes":       {"NodeName=a[0-999]b[0-998]\n"},
		"long names":            {fill("NodeName=" + strings.Repeat("n", 55) + "#-[1-9999]\n")},
		"many large partitions": {"NodeName=n[1-60000]\n" + fill("PartitionName=p# Nodes=n[#-60000]\n")},
		"many large NodeSets":   {"NodeName=n[1-60000]\nPartitionName=p Nodes=s[0-9999]\n" + fill("NodeSet=s# Nodes=n[1-60000]\n")},
		"a repeated include":    {strings.Repeat("Include x\n", 100), fill("KillWait=1\n")},
		"many includes":         {fill("Include x\n"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			open := Files{MainFile: []byte(head + files[0]), "x": []byte(files[1])}.Opener()
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			reply := fmt.Sprint(Judge(MainFile, open, 0))
			runtime.ReadMemStats(&after)
			// All the work allocates, so this bounds the time too, and does not depend on the machine's load.
			// The race detector empties regexp's pools, which doubles it.
			if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 300*size || len(reply) > 100_000 {
				t.Errorf("it allocated %d MiB, and its reply has %d bytes", allocated>>20, len(reply))
			}
		})
	}
	expect.Contains(t, findings(head+"NodeName=a[0-999]b[0-998]\n", 0), "warning 0: only a part was checked")
}

func FuzzCheck(f *testing.F) {
	for _, m := range slurmconfs.Mutations("26.05", 1, 30) {
		f.Add(m.Files[MainFile], uint8(max(0, slices.Index(FileNames[1:], m.Changed))), m.Files[m.Changed])
	}
	f.Fuzz(func(t *testing.T, text string, side uint8, sideText string) {
		files := Files{MainFile: []byte(text), FileNames[1+int(side)%len(FileNames[1:])]: []byte(sideText)}
		if errors, _ := Check(MainFile, files.Opener(), 0); len(errors) == 0 {
			return
		}
		for _, release := range releases {
			if errors, warnings := Check(MainFile, files.Opener(), release); len(errors)+len(warnings) == 0 {
				t.Errorf("there is an error for any release, but no finding for %s", release)
			}
		}
	})
}
