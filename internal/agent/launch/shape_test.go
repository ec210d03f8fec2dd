package launch

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/expect"
)

func dynamic(conf string) []string { return []string{"slurmd", "-DZ", "--conf", conf} }

func TestAShapeChangesOnlyWithWhatTheNodeHas(t *testing.T) {
	const conf = "CPUs=4 RealMemory=100 Feature=a"
	small := Machine{CPUs: 8, MemoryMiB: 1000}
	for name, c := range map[string]struct {
		before, after string
		machine       Machine
		same          bool
	}{
		"the order":                  {conf, "Feature=a  RealMemory=100 CPUs=4", small, true},
		"a state and a reason":       {conf, conf + ` state=DRAIN Reason="a b"`, small, true},
		"the address":                {conf, conf + " NodeAddr=10.0.0.1 NodeHostname=a", small, true},
		"a machine that is not used": {conf, conf, Machine{16, 2000}, true},
		"CPUs that a layout hides":   {"CoresPerSocket=2", "CoresPerSocket=2", Machine{16, 1000}, true},
		"the CPUs":                   {conf, "CPUs=5 RealMemory=100 Feature=a", small, false},
		"a feature":                  {conf, conf + ",b", small, false},
		"a GPU":                      {conf, conf + " Gres=gpu:1", small, false},
		"detected CPUs":              {"RealMemory=100", "RealMemory=100", Machine{16, 1000}, false},
		"detected memory":            {"CPUs=4", "CPUs=4", Machine{8, 2000}, false},
	} {
		t.Run(name, func(t *testing.T) {
			expect.Equal(t, "the shapes are equal", Shape(dynamic(c.before), small) == Shape(dynamic(c.after), c.machine), c.same)
		})
	}
}

func TestOnlyADynamicSlurmdHasAShape(t *testing.T) {
	expect.Equal(t, "that of a static slurmd", Shape([]string{"slurmd", "-D"}, Machine{}), "")
	expect.Equal(t, "the length of a dynamic one's", len(Shape([]string{"slurmd", "-D", "-Z"}, Machine{})), 8)
}

func TestADrainedSlurmdKeepsItsShapeAndItsOwnState(t *testing.T) {
	const drain = `State=DRAIN Reason="a b"`
	for name, c := range map[string]struct {
		args []string
		want string
	}{
		"no --conf":          {[]string{"slurmd", "-DZ"}, drain},
		"a --conf":           {dynamic("CPUs=4"), "CPUs=4 " + drain},
		"one in one word":    {[]string{"slurmd", "-Z", "--conf=CPUs=4"}, "CPUs=4 " + drain},
		"a state of its own": {dynamic("state=FUTURE"), "state=FUTURE"},
	} {
		t.Run(name, func(t *testing.T) {
			got := Drained(c.args, "a b")
			expect.Equal(t, "its --conf", slurm.Slurmd.Options(got)["--conf"], c.want)
			expect.Equal(t, "its own arguments come first", slices.Equal(got[:len(c.args)], c.args), true)
			expect.Equal(t, "its shape", Shape(got, Machine{}), Shape(c.args, Machine{}))
		})
	}
}

func TestRunSlurmdPassesOnTheDrain(t *testing.T) {
	expect.Contains(t, newContainer(t, "Feature=a").run(Drained(nil, "a b")...)["--conf"], "Feature=a", `State=DRAIN Reason="a b"`)
}

func TestACommandLosesItsTopologyOnlyForAnOldSlurmd(t *testing.T) {
	const placed = "Feature=a Topology=default:s1"
	for name, c := range map[string]struct{ version, facts, want string }{
		"an old release":     {"slurm-wlm 24.11.5", placed, "Feature=a"},
		"the first with it":  {"slurm 25.05.0", placed, placed},
		"an unknown release": {"", placed, placed},
		"no topology":        {"slurm 24.11.5", "Feature=a", "Feature=a"},
		"no facts":           {"slurm 24.11.5", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			container := newContainer(t, c.facts)
			container.version = c.version
			command, environment := []string{"sh", "-c", "slurmd --conf '" + c.facts + "'"}, []string{"A=b", "CONF=" + c.facts}
			container.FitTopology(command, environment)
			expect.Equal(t, "the command and its environment", fmt.Sprint(command, environment), fmt.Sprintf("[sh -c slurmd --conf '%s'] [A=b CONF=%[1]s]", c.want))
			expect.Equal(t, "it warns", strings.Contains(container.output.String(), "needs Slurm 25.05"), c.want != c.facts)
		})
	}
}
