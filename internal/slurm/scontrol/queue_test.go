package scontrol_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestTheQueueHasJobsPartitionsAndDynamicNodes(t *testing.T) {
	file := filepath.Join(t.TempDir(), "slurm.conf")
	expect.NoError(t, os.WriteFile(file, []byte("PartitionName=a Nodes=ALL\nPartitionName=b State=DRAIN\n"), 0o600))
	var fake slurmtest.Slurm
	fake.Start("24.11.5", file, file)
	fake.Put("static", slurm.Node{State: slurm.Idle})
	fake.Register("d1", slurmtest.Slurmd{})
	fake.PutJob(slurmtest.Job{ID: "1", Partition: "a", Nodes: []string{"d1"}})
	fake.PutJob(slurmtest.Job{ID: "2_[1,3-9:2%4]", Partition: "a,b", State: slurm.JobPending, Excluded: "x\n3|PENDING|b|\x1e\n"})
	fake.PutJob(slurmtest.Job{ID: "3+1", Partition: "b", State: "REQUEUE_HOLD"})
	fake.PutJob(slurmtest.Job{ID: "4", Partition: "b", State: "COMPLETED"})
	cluster := scontrol.Cluster(fake.Run)
	expect.NoError(t, cluster.SetPartitionState(t.Context(), "a", slurm.PartitionDown))
	expect.ErrorContains(t, cluster.SetPartitionState(t.Context(), "c", slurm.PartitionDown), "Invalid partition")

	q, err := cluster.Queue(t.Context())
	expect.NoError(t, err)
	var jobs []string
	for _, job := range q.Jobs {
		jobs = append(jobs, fmt.Sprint(job.ID, " in ", job.Partitions, " ", job.Waits()))
	}
	expect.Equal(t, "the jobs", strings.Join(jobs, "; "), "1 in a false; 2_[1,3-9:2] in a,b true; 3+1 in b true")
	expect.Equal(t, "the records", q.Records, 8)
	expect.Equal(t, "a", q.Partitions["a"].State, slurm.PartitionDown)
	expect.Equal(t, "b", q.Partitions["b"].State, slurm.PartitionDrain)
	expect.Equal(t, "the dynamic nodes", len(q.DynamicNodes), 1)
	expect.Equal(t, "d1", q.DynamicNodes["d1"], slurm.Hardware{CPUs: 1, Cores: 1, MemoryMiB: 512})
}

func TestAQueueThatIsCutShortIsNotTakenForAShortOne(t *testing.T) {
	var fake slurmtest.Slurm
	fake.PutJob(slurmtest.Job{ID: "1"})
	for _, cut := range []int{1, 40} {
		_, err := scontrol.Cluster(func(ctx context.Context, program string, args ...string) (string, error) {
			output, err := fake.Run(ctx, program, args...)
			if program == "squeue" {
				output = output[:len(output)-cut]
			}
			return output, err
		}).Queue(t.Context())
		expect.ErrorContains(t, err, "squeue printed")
	}
	_, err := printing("").Queue(t.Context())
	expect.ErrorContains(t, err, "scontrol shows no partition")
}
