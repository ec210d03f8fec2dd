package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/slurmgate/slurmgate/internal/cli"
)

// rollOutUnderAJob updates the workers while one of them runs a job that could not be requeued.
func (d *demo) rollOutUnderAJob(ctx context.Context) error {
	const job = login + "squeue --states=all --name=survivor --noheader --format=%T"
	_, err := d.Kubectl(ctx, append(strings.Fields(login+"sbatch --job-name=survivor --no-requeue --nodelist=worker-0 --time=5 --chdir=/tmp --wrap"), "until [ -e /tmp/done ]; do sleep 1; done")...)
	if err != nil {
		return err
	}
	return runSteps(ctx,
		d.await(job, "RUNNING"),
		d.show("A job runs on worker-0, and now the workers get an update.", "-n slurm rollout restart statefulset worker"),
		d.awaitState("worker-0", "draining"),
		d.showStatus("The worker takes no new jobs, and keeps its Pod."),
		d.show("The job ends in its own time.", "-n slurm exec worker-0 -c slurm -- touch /tmp/done"),
		d.awaitState("worker-0", "idle"),
		d.await(job, "COMPLETED"),
		d.showStatus("Only then is the Pod replaced."),
		d.show("No job was lost.", login+"squeue --states=all --name=survivor --Format=name:10,state:11,nodelist:10"),
	)
}

// await returns a step that waits until a kubectl command prints want.
func (d *demo) await(args, want string) step {
	return func(ctx context.Context) error {
		return d.Until(ctx, func() error {
			got, err := d.Kubectl(ctx, strings.Fields(args)...)
			if err == nil && got != want {
				return fmt.Errorf("kubectl %s prints %q, not %q", args, got, want)
			}
			return err
		})
	}
}

// awaitState waits for a worker's state label, which follows Slurm by a few seconds.
func (d *demo) awaitState(pod, want string) step {
	return d.await("-n slurm get pod "+pod+` --output=jsonpath={.metadata.labels.slurmgate\.io/state}`, want)
}

func (d *demo) showStatus(caption string) step {
	return func(ctx context.Context) error {
		d.Say(caption)
		fmt.Println("\n$ slurmgate status -n slurm")
		defer fmt.Println()
		if code := cli.Run(ctx, []string{"slurmgate", "status", "-n", "slurm", "--kubeconfig", d.Kubeconfig}, os.Stdin, os.Stdout, os.Stderr); code != 0 {
			return fmt.Errorf("slurmgate status ended with the code %d", code)
		}
		return nil
	}
}
