package main

import (
	"fmt"
	"os"
	"time"

	"github.com/slurmgate/slurmgate/test/sandbox"
)

// example times the example from nothing, but for its images, its volume and its key.
func (b *bench) example() []table {
	b.start()
	name := sandbox.Slurm2411.Namespace()
	var seconds samples
	for range b.repeats(7) {
		dir := must(b.box.PrepareExample(b.ctx, sandbox.Slurm2411))
		began := time.Now()
		b.kubectl("apply --kustomize=" + dir)
		b.kubectl("wait --for=create --timeout=5m pod/login-0 --namespace=" + name)
		b.kubectl("wait --for=condition=Ready --timeout=5m pod/login-0 --namespace=" + name)
		b.kubectl("exec login-0 --container=slurm --namespace="+name+" -- timeout 300 sh -c", "until srun --immediate hostname; do sleep 0.1; done")
		seconds = append(seconds, time.Since(began).Seconds())

		b.kubectl("delete statefulsets,pods --all --grace-period=1 --namespace=" + name)
		b.kubectl(fmt.Sprintf("delete namespace/%s persistentvolume/%[1]s", name))
		check(os.RemoveAll(b.box.Dir() + "/volumes/" + name))
	}
	return []table{{
		{"The example", "Runs", "Seconds: median (quartiles)", "p95"},
		{"From `kubectl apply` to the end of the first `srun`", count(len(seconds)), seconds.summary(), figure(seconds.quantile(0.95))},
	}}
}
