package slurm

import (
	"maps"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestWhoHoldsANode(t *testing.T) {
	const gres = "gres/gpu count reported lower than configured (0 < 1)"
	for _, c := range []struct {
		state, reason, by string
		want              Holder
	}{
		{"IDLE", "", "", Nobody},
		{"MIXED", string(PodGone), "root", Nobody},
		{"IDLE+DRAIN", string(NodeCordoned), "root", Slurmgate},
		{"DOWN+DRAIN", string(PodGone) + " : Not responding", "slurm", Slurmgate},
		{"DOWN", string(PodStopped), "root", SlurmForSlurmd},
		{"DOWN", "Not responding", "slurm", SlurmForSlurmd},
		{"DOWN", "disk swap : Not responding", "slurm", SlurmForSlurmd},
		{"DOWN", "Node unexpectedly rebooted", "slurm", SlurmForSlurmd},
		{"IDLE+DRAIN", "Low RealMemory (reported:1 < 100.00% of configured:512)", "slurm", SlurmForSlurmd},
		{"IDLE+DRAIN", "Low socket*core*thread count, Low CPUs", "slurm", SlurmForSlurmd},
		{"IDLE+DRAIN+INVALID_REG", gres, "slurm", SlurmForSlurmd},
		// The next valid registration takes the flag away, and leaves the drain.
		{"IDLE+DRAIN", gres, "slurm", SlurmForSlurmd},
		{"IDLE+DRAIN", "Kill task failed (JobId=7 StepId=0)", "root", SlurmForMachine},
		{"IDLE+DRAIN", "Prolog error", "slurm", SlurmForMachine},
		{"DOWN+DRAIN", "Epilog error : Not responding", "slurm", SlurmForMachine},
		{"IDLE+DRAIN", "Epilog error", "ann", Admin},
		{"IDLE+DRAIN", "gres/gpu count is wrong", "root", Admin},
		{"IDLE+DRAIN", "gres/gpu is broken", "slurm", Admin},
		{"DOWN+DRAIN", "disk swap : Not responding", "slurm", Admin},
		{"DOWN", "Not responding to ipmi, keep off", "slurm", Admin},
		{"DOWN", "Not responding", "root", Admin},
		{"IDLE+DRAIN", "Low RealMemory (bad DIMM)", "root", Admin},
		{"IDLE+DRAIN", "after slurmgate: its Pod is gone", "root", Admin},
		{"IDLE+DRAIN", "", "", Admin},
		{"IDLE+FAIL", "disk", "root", Admin},
	} {
		t.Run(c.state+" "+c.reason+" by "+c.by, func(t *testing.T) {
			node := Node{State: ParseNodeState(strings.Split(c.state, "+")...), Reason: c.reason, ReasonBy: c.by}
			expect.Equal(t, "the holder", node.Holder("slurm"), c.want)
		})
	}
}

func TestAnOwnerIsKeptAfterAnAdminsComment(t *testing.T) {
	owner := Owner{Namespace: "a", Pod: "w-0", UID: "u", Machine: "m2", HeldOn: "m1"}
	for comment, kept := range map[string]string{
		"": "", "rack 4": "rack 4 ", "pod=b/x uid=y node=z": "pod=b/x uid=y node=z ", "rack 4 slurmgate: pod=b/x uid=y node=z held-on=q": "rack 4 ",
	} {
		t.Run(comment, func(t *testing.T) {
			node := Node{Comment: comment}
			expect.Equal(t, "it had an owner", node.Owner() != Owner{}, strings.Contains(comment, OwnPrefix))
			node.Comment = node.CommentWith(owner)
			expect.Equal(t, "the comment", node.Comment, kept+"slurmgate: pod=a/w-0 uid=u node=m2 held-on=m1")
			expect.Equal(t, "the owner", node.Owner(), owner)
		})
	}
}

func TestAHoldRemembersItsFirstMachineUntilThePodIsBackThere(t *testing.T) {
	owner := Owner{Machine: "m1"}
	for _, move := range [][2]string{{"m1", ""}, {"m2", "m1"}, {"m3", "m1"}, {"m1", ""}} {
		owner = Owner{Machine: move[0]}.Inheriting(owner)
		expect.Equal(t, "on "+move[0], owner.HeldOn, move[1])
	}
}

func TestSlurmdsOptionsAreReadAsGetoptDoes(t *testing.T) {
	for line, want := range map[string]map[string]string{
		"-DZN n1":                {"-D": "", "-Z": "", "-N": "n1"},
		"-DNn1 -vv":              {"-D": "", "-N": "n1", "-v": ""},
		"-L -N -f x":             {"-L": "-N", "-f": "x"},
		"-F -N n1":               {"-F": "", "-N": "n1"},
		"-FN1":                   {"-F": "N1"},
		"--conf -Nx --extra=-Ny": {"--conf": "-Nx", "--extra": "-Ny"},
		"-D -- -N n1":            {"-D": ""},
		"-N":                     {},
	} {
		t.Run(line, func(t *testing.T) {
			if got := Slurmd.Options(strings.Fields(line)); !maps.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}
