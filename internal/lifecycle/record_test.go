package lifecycle

import (
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm"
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
			node := slurm.Node{State: slurm.ParseNodeState(strings.Split(c.state, "+")...), Reason: c.reason, ReasonBy: c.by}
			expect.Equal(t, "the holder", DrainOf(node, "slurm").Holder, c.want)
		})
	}
}

func TestAnOwnerIsKeptAfterAnAdminsComment(t *testing.T) {
	owner := Owner{
		Namespace: "a", Pod: "w-0", UID: "u", Machine: "m2", HeldOn: "m1", Shape: "5", Hold: Hold{slurm.Fail, "a b\nuid=c: 100%"}, Stopped: true,
		Replacing: OldRecord, Reservations: "r,s", Served: "1", Missed: "2",
	}
	for comment, kept := range map[string]string{
		"": "", "rack 4\nask Ann": "rack 4\nask Ann ", "pod=b/x uid=y node=z": "pod=b/x uid=y node=z ", "rack 4 slurmgate: pod=b/x uid=y node=z held-on=q": "rack 4 ",
	} {
		t.Run(comment, func(t *testing.T) {
			expect.Equal(t, "it had an owner", OwnerIn(comment) != Owner{}, strings.Contains(comment, ownPrefix))
			before, _, _ := strings.Cut(owner.Into(comment), "slurmgate: pod=a/w-0 uid=u node=m2 ")
			expect.Equal(t, "the admin's text", before, kept)
			expect.Equal(t, "the owner", OwnerIn(owner.Into(comment)), owner)
		})
	}
}

func TestWhatTheLastReleaseWroteIntoSlurmIsRead(t *testing.T) {
	const comment = "rack 4 slurmgate: pod=a/w-0 uid=u node=m2 held-on=m1 shape=0badf00d"
	expect.Equal(t, "the owner", OwnerIn(comment), Owner{Namespace: "a", Pod: "w-0", UID: "u", Machine: "m2", HeldOn: "m1", Shape: "0badf00d"})
	expect.Equal(t, "the comment, written again", OwnerIn(comment).Into(comment), comment)
	for reason, want := range map[string]Cause{
		"its Pod is terminating": PodTerminating, "its Pod has stopped": PodStopped, "its Pod is being replaced": PodReplaced, "its Pod is gone": PodGone,
		"its Pod is to be updated": PodOutdated, "its Kubernetes Node is cordoned": NodeCordoned, "it is being declared": NodeDeclared,
	} {
		expect.Equal(t, reason, DrainOf(slurm.Node{State: slurm.Drain, Reason: "slurmgate: " + reason}, "slurm"), Drain{Holder: Slurmgate, Cause: want})
	}
}

func TestAHoldRemembersItsFirstMachineUntilThePodIsBackThere(t *testing.T) {
	record := slurm.Node{State: slurm.Idle | slurm.Drain, Reason: "fan", Comment: Owner{UID: "u", Machine: "m1"}.Into("")}
	for _, move := range [][2]string{{"m1", ""}, {"m2", "m1"}, {"m3", "m1"}, {"m1", ""}} {
		owner := Observe(Pod{UID: "u", Machine: move[0]}, Sighting{Name: "n", Record: record}).NewOwner()
		expect.Equal(t, "on "+move[0], owner.HeldOn, move[1])
		record.Comment = owner.Into("")
	}
}
