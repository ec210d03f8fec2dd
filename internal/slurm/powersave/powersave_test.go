package powersave_test

import (
	"io"
	"io/fs"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/powersave"
	"github.com/slurmgate/slurmgate/test/expect"
)

func statements(text string) []conf.Statement {
	all, _ := conf.Statements("/a.conf", func(name string) (io.ReadCloser, error) {
		if name != "/a.conf" {
			return nil, fs.ErrNotExist
		}
		return io.NopCloser(strings.NewReader(text)), nil
	})
	return all
}

// poolsOf takes nodes, each followed by its Gres.
func poolsOf(pairs ...string) powersave.Pools {
	pools := powersave.Pools{}
	for i := 0; i < len(pairs); i += 2 {
		pools.Add(pairs[i], pairs[i+1])
	}
	return pools
}

func TestSlurmConfGainsWhatItLacksAndKeepsWhatItHas(t *testing.T) {
	const (
		basics = "ResumeProgram=/bin/true SuspendProgram=/bin/true ResumeTimeout=1200 SuspendTime=1000000000 ResumeRate=0 SuspendRate=0 "
		typed  = "resumeprogram = /r\r\nSuspendProgram=/s ResumeTimeout=5\r\nSUSPENDTIME=9\nResumeRate=1\nSuspendRate=1\n"
		prolog = " PrologSlurmctld=/slurmgate/bin/wait-for-nodes"
	)
	recent, gpus := powersave.Controller{Release: 2411, HasProlog: true}, poolsOf("a-0", "gpu:h100:1,shard:4")
	for name, c := range map[string]struct {
		text       string
		controller powersave.Controller
		pools      powersave.Pools
		want       string
	}{
		"no pool":                 {"", recent, nil, ""},
		"nothing typed":           {"", recent, poolsOf("a-0", ""), basics + "SlurmctldParameters=power_save_interval=0" + prolog},
		"a partition's own times": {"PartitionName=a SuspendTime=5 ResumeTimeout=5\n# ResumeRate=1", recent, poolsOf("a-0", ""), basics + "SlurmctldParameters=power_save_interval=0" + prolog},
		"all typed":               {typed + "SlurmctldParameters=Power_Save_Interval=5\nGresTypes=shard,gpu\n" + prolog, recent, gpus, ""},
		"lists": {
			typed + "SlurmctldParameters=a\nSlurmctldParameters=\"b c,d\\#\"\nGresTypes=nic,gpu\nPrologSlurmctld=/own", recent, gpus,
			`SlurmctldParameters="b c,d\#,power_save_interval=0" GresTypes=nic,gpu,shard` + prolog,
		},
		"Slurm 22.05": {
			typed + "PrivateData=jobs\nPrologSlurmctld=/own", powersave.Controller{Release: 2205, HasProlog: true}, poolsOf("a-0", ""),
			"SlurmctldParameters=power_save_interval=0,cloud_reg_addrs PrivateData=jobs,cloud",
		},
		"slurmctld is in another Pod": {typed, powersave.Controller{Release: 2411}, poolsOf("a-0", ""), "SlurmctldParameters=power_save_interval=0"},
	} {
		t.Run(name, func(t *testing.T) {
			lines := powersave.SlurmLines(statements(c.text), c.controller, c.pools)
			expect.Equal(t, "the lines", strings.Join(lines, " "), c.want)
			expect.Equal(t, "what still lacks", len(powersave.SlurmLines(statements(powersave.Append(c.text, lines)), c.controller, c.pools)), 0)
		})
	}
}

func TestALastLineThatAsksToBeContinuedSwallowsNoAddedLine(t *testing.T) {
	got := statements(powersave.Append("KillWait=1 \\", []string{"ResumeRate=0"}))
	expect.Equal(t, "the statements", len(got), 2)
}

func TestGresConfGainsALineForEachTypeThatAPoolHasHad(t *testing.T) {
	for name, c := range map[string]struct {
		text  string
		pools powersave.Pools
		want  string
	}{
		"no GPU":  {"", poolsOf("a-0", "nic:1"), ""},
		"no type": {"", poolsOf("a-b-100", "gpu:9", "a-b-0", "gpu:1"), "NodeName=a-b-[0-199] Name=gpu File=/dev/nvidia[0-15]"},
		"an earlier template": {
			"", poolsOf("a-0", "gpu:l4:1").After(poolsOf("a-0", "gpu:h100:2", "gone-0", "gpu:1")),
			"NodeName=a-[0-99] Name=gpu Type=h100 File=/dev/nvidia[0-7]; NodeName=a-[0-99] Name=gpu Type=l4 File=/dev/nvidia[8-15]",
		},
		"other nodes detect theirs": {"autodetect=nvml\r\n", poolsOf("a-0", "gpu:1"), "NodeName=a-[0-99] Name=gpu File=/dev/nvidia[0-7] AutoDetect=off"},
		"a line for one pool":       {"nodename=a-[0-3] name=GPU File=/dev/null", poolsOf("a-0", "gpu:1", "b-0", "gpu:1"), "NodeName=b-[0-99] Name=gpu File=/dev/nvidia[0-7]"},
		"a line for all nodes":      {"Name=gpu File=/dev/null", poolsOf("a-0", "gpu:1"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			lines := powersave.GresLines(statements(c.text), c.pools)
			expect.Equal(t, "the lines", strings.Join(lines, "; "), c.want)
			expect.Equal(t, "the user has a line", powersave.HasOwnGPULine("/a.conf", powersave.Append(c.text, lines), "a"), strings.HasPrefix(name, "a line"))
		})
	}
}

func TestWhichNodesHaveASuspendTime(t *testing.T) {
	for text, want := range map[string]bool{
		"PartitionName=a\nPartitionName=c SuspendTime=5":            false,
		"SuspendTime=1000000000\nPartitionName=a":                   false,
		"SuspendTime=INFINITE":                                      false,
		"SuspendTime=-1":                                            false,
		"PartitionName=a\nPartitionName=DEFAULT SuspendTime=5":      false,
		"PartitionName=default SuspendTime=5\nPartitionName=a":      true,
		"suspendtime = 600\r\n":                                     true,
		"PartitionName=a\r\nPartitionName=b suspendtime=INFINITE\n": true,
	} {
		expect.Equal(t, text, powersave.ReadPolicy(statements(text)).HasSuspendTime(slurm.Node{Partitions: "a,b"}), want)
	}
}
