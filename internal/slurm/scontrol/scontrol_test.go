package scontrol_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/expect"
)

func printing(output string) scontrol.Cluster {
	return func(context.Context, string, ...string) (string, error) { return output, nil }
}

func TestAReasonOrACommentCannotPassForAnotherField(t *testing.T) {
	for _, text := range []string{
		"plain", "State=IDLE NodeAddr=evil Port=1", "a [root@1] b", "ask ann@example.com [urgent]", `"quoted"`, "Comment=slurmgate: pod=a/b uid=c",
		"a\nState=IDLE", "a\n   State=IDLE\n   NodeAddr=evil\n   BootTime=1 SlurmdStartTime=1", "a\n   Reason=b [root@1]",
		"a\n\nNodeName=m \n   State=IDLE", "a\n\nNodeName=b",
	} {
		for _, field := range []string{"Reason", "Comment"} {
			t.Run(field+"="+text, func(t *testing.T) {
				other := slurm.Node{Hostname: "m", Address: "m", State: slurm.Allocated, Partitions: "all"}
				want := slurm.Node{
					Hostname: "h", Address: "10.0.0.1", Port: 7000, Version: "24.11.5", SlurmdStarted: time.Unix(1_800_000_000, 0).UTC(),
					State: slurm.Mixed | slurm.Drain | slurm.Dynamic, Reason: "fan", ReasonBy: "ann", Comment: "rack 4", Partitions: "all", LastBusy: time.Unix(1_800_000_001, 0).UTC(),
				}
				value := map[string]*string{"Reason": &want.Reason, "Comment": &want.Comment}[field]
				var fake slurmtest.Slurm
				*value = text
				fake.Put("m", other)
				fake.Put("n", want)
				// scontrol prints no empty line of a reason.
				*value = map[string]string{"Reason": strings.ReplaceAll(text, "\n\n", "\n"), "Comment": text}[field]

				nodes, err := scontrol.Cluster(fake.Run).Nodes(t.Context())
				if field == "Comment" && strings.Contains(text, "\n\nNodeName=") {
					// scontrol prints a comment as it is, so this cannot be told from a record.
					expect.ErrorContains(t, err, "scontrol shows")
					return
				}
				expect.NoError(t, err)
				expect.Equal(t, "the records", len(nodes), 2)
				expect.Equal(t, "the node", nodes["n"], want)
				expect.Equal(t, "the other", nodes["m"], other)
			})
		}
	}
}

func TestOnlyTheStatesThatSlurmgateKnowsAreRead(t *testing.T) {
	for text, want := range map[string]slurm.NodeState{
		"IDLE+DYNAMIC_FUTURE": slurm.Idle, "DOWN*+DRAIN": slurm.Down | slurm.Drain, "UNKNOWN": 0, "IDLE+CLOUD+PLANNED": slurm.Idle | slurm.Cloud,
	} {
		t.Run(text, func(t *testing.T) {
			node, err := printing("NodeName=n Arch=x86_64\n   State="+text+" ThreadsPerCore=1\n\n").Node(t.Context(), "n")
			expect.NoError(t, err)
			expect.Equal(t, "the state", node.State, want)
		})
	}
}

func TestNoRecordIsToldFromNoAnswer(t *testing.T) {
	var fake slurmtest.Slurm
	cluster := scontrol.Cluster(fake.Run)
	_, err := cluster.Node(t.Context(), "n")
	expect.Equal(t, "the error", err, scontrol.ErrNoRecord)
	nodes, err := cluster.Nodes(t.Context())
	expect.NoError(t, err)
	expect.Equal(t, "the records", len(nodes), 0)

	fake.SetUnreachable(true)
	for name, broken := range map[string]scontrol.Cluster{"unreachable": cluster, "silent": printing(""), "cut short": printing("NodeName=n Arch=x86_64\n")} {
		t.Run(name, func(t *testing.T) {
			_, one := broken.Node(t.Context(), "n")
			_, all := broken.Nodes(t.Context())
			_, settings := broken.Settings(t.Context())
			if one == nil || errors.Is(one, scontrol.ErrNoRecord) || all == nil || settings == nil {
				t.Errorf("got the errors %v, %v and %v", one, all, settings)
			}
		})
	}
}

func TestJobsAreRead(t *testing.T) {
	for line, want := range map[string]string{
		"7|RUNNING|1800000000|1:00:00|n[1-2]":    "7 RUNNING [n1 n2] 1800000000",
		"7|RUNNING|1800000000|UNLIMITED|n":       "7 RUNNING [n] none",
		"7|RUNNING|1800000000|365-00:00:00|n":    "7 RUNNING [n] none",
		"7|RUNNING|1800000000|Partition_Limit|n": "7 RUNNING [n] none",
		"7|COMPLETING|1800000000|5:00|":          "7 COMPLETING [] 1800000000",
	} {
		t.Run(line, func(t *testing.T) {
			jobs, err := printing(line + "\n").Jobs(t.Context())
			expect.NoError(t, err)
			job, end := jobs[0], "none"
			if !job.End.IsZero() {
				end = fmt.Sprint(job.End.Unix())
			}
			expect.Equal(t, "the job", fmt.Sprintf("%s %s %v %s", job.ID, job.State, slices.Collect(job.Nodes.All()), end), want)
		})
	}
	_, err := printing("7 RUNNING\n").Jobs(t.Context())
	expect.ErrorContains(t, err, `squeue printed "7 RUNNING`)
}

func TestACommandGetsNoVariableThatWouldHideJobs(t *testing.T) {
	t.Setenv("SQUEUE_USERS", "ann")
	t.Setenv("SLURM_CLUSTERS", "other")
	t.Setenv("SLURM_TIME_FORMAT", "relative")
	output, err := scontrol.Local(t.Context(), "sh", "-c", `echo "$SQUEUE_USERS$SLURM_CLUSTERS|$SLURM_TIME_FORMAT"; echo refused >&2; exit 1`)
	expect.Equal(t, "the output", output, "|%s\n")
	expect.ErrorContains(t, err, "sh says: refused")
}

func TestOnlyJobsThatNameNodesAreRead(t *testing.T) {
	jobs, err := printing("6|PENDING|9|||(null)\x1e\n7_[1-9%2]|PENDING|0|a||two\nlines|\x1e\n8|RUNNING|9||b[1-2]|(null)\x1e\n").NamingJobs(t.Context(), "24.11.5")
	expect.NoError(t, err)
	want := []slurm.NamingJob{{ID: "7_[1-9]", Required: "a", Pending: true, Held: true, AdminComment: "two\nlines|"}, {ID: "8", Excluded: "b[1-2]"}}
	if !slices.Equal(jobs, want) {
		t.Errorf("got %+v, want %+v", jobs, want)
	}
}

func TestAnOldReleaseTellsExcludedNodesOnlyInTheShortFormat(t *testing.T) {
	old := scontrol.Cluster(func(_ context.Context, _ string, args ...string) (string, error) {
		if slices.Contains(args, "--format=%i|%x") {
			return "6|\n7_[1-9%2]|b[1-2]\n", nil
		}
		return "6|PENDING|9|||(null)\x1e\n7_[1-9%2]|PENDING|9|||(null)\x1e\n", nil
	})
	jobs, err := old.NamingJobs(t.Context(), "22.05.8")
	expect.NoError(t, err)
	expect.Equal(t, "the jobs", len(jobs), 1)
	expect.Equal(t, "the job", jobs[0], slurm.NamingJob{ID: "7_[1-9]", Pending: true, Excluded: "b[1-2]"})
}
