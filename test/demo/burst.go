package main

import "context"

// wakeAWorker runs a job in the partition whose workers all sleep.
func (d *demo) wakeAWorker(ctx context.Context) error {
	return runSteps(ctx,
		d.awaitState("burst-3", "asleep"),
		d.show("The four workers of burst sleep: no Node has them, and Slurm takes jobs for them.", login+"sinfo --partition=burst"),
		d.show("A job wakes one.", login+"srun -p burst --nodelist=burst-0 hostname"),
		d.awaitState("burst-0", "idle"),
		d.showStatus("It sleeps again after a minute without jobs."),
	)
}
