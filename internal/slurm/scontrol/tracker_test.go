package scontrol_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestATrackerAgreesWithSqueueAndReadsFewJobsTwice(t *testing.T) {
	var (
		fake    slurmtest.Slurm
		tracker scontrol.Tracker
		shown   int
	)
	fake.Before(func(command string) error {
		shown += strings.Count(command, "show job")
		return nil
	})
	end := time.Unix(1_800_000_000, 0)
	check := func(what string, calls, reads int) {
		t.Helper()
		want, err := scontrol.Cluster(fake.Run).Jobs(t.Context())
		expect.NoError(t, err)
		var got []slurm.Job
		for shown = 0; calls > 0; calls-- {
			got, err = tracker.Jobs(t.Context(), fake.Run, "24.11.5")
			expect.NoError(t, err)
		}
		expect.Equal(t, what, fmt.Sprint(got), fmt.Sprint(want))
		expect.Equal(t, what+": the jobs read", shown, reads)
	}
	for i := range 150 {
		fake.PutJob(slurmtest.Job{ID: fmt.Sprint(i), Nodes: []string{fmt.Sprint("n", i)}, End: end})
	}
	fake.PutJob(slurmtest.Job{ID: "200", State: slurm.JobPending})
	check("at first", 1, 150)

	fake.EndJob("149")
	fake.PutJob(slurmtest.Job{ID: "148", State: slurm.JobSuspended, Nodes: []string{"m"}})
	fake.PutJob(slurmtest.Job{ID: "200", State: slurm.JobCompleting, Nodes: []string{"a", "b"}})
	check("after changes of state", 1, 52)

	fake.PutJob(slurmtest.Job{ID: "200", State: slurm.JobCompleting})
	check("after an epilog", 1, 51)

	fake.PutJob(slurmtest.Job{ID: "0", Nodes: []string{"n0"}, End: end.Add(time.Hour)})
	check("after a new time limit", 3, 153)
}

func TestAJobsNameCannotPassForAnotherJob(t *testing.T) {
	var fake slurmtest.Slurm
	fake.PutJob(slurmtest.Job{ID: "1", Nodes: []string{"a"}})
	fake.PutJob(slurmtest.Job{ID: "2", State: slurm.JobSuspended, Nodes: []string{"b"}})
	const fields = "\n   JobState=COMPLETED\n   RunTime=1 TimeLimit=1\n   StartTime=1 EndTime=1\n   NodeList=z"
	for _, name := range []string{fields, "\nJobId=2 JobName=a" + fields + "\nJobId=3 "} {
		cluster := func(ctx context.Context, program string, args ...string) (string, error) {
			output, err := fake.Run(ctx, program, args...)
			return strings.Replace(output, "JobId=1 JobName=a", "JobId=1 JobName="+name, 1), err
		}
		want, _ := scontrol.Cluster(fake.Run).Jobs(t.Context())
		got, err := new(scontrol.Tracker).Jobs(t.Context(), cluster, "26.05.3")
		expect.NoError(t, err)
		expect.Equal(t, name, fmt.Sprint(got), fmt.Sprint(want))
	}
}
