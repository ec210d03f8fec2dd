// Command demo starts the sandbox, applies the example Slurm cluster and runs a job on it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/test/sandbox"
)

func main() {
	keep := flag.Bool("keep", false, "leave the sandbox running")
	down := flag.Bool("down", false, "stop the sandboxes that were left running")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *down {
		var stopped int
		if stopped, err = sandbox.StopKept(); err == nil {
			fmt.Println("sandboxes stopped:", stopped)
		}
	} else {
		err = run(ctx, *keep)
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted; nothing is left running")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, keep bool) error {
	box, err := sandbox.Start(ctx, sandbox.Options{Suites: []sandbox.Suite{sandbox.Slurm2411}, Progress: os.Stdout})
	if err != nil {
		return err
	}
	if err := (&demo{Sandbox: box, printed: map[string]bool{}}).tour(ctx); err != nil {
		return errors.Join(fmt.Errorf("%w\n%s", err, box.Diagnose(ctx)), box.Stop())
	}
	if !keep {
		box.Say("done; removing the sandbox (make demo KEEP=1 leaves it up)")
		return box.Stop()
	}
	box.Say("done; the sandbox stays up")
	fmt.Printf(`
To use it, as root:

  export KUBECONFIG=%s PATH=%s:$PATH
  kubectl -n slurm get pods
  kubectl -n slurm exec -it login-0 -c slurm -- bash

To remove it: make demo-down
`, box.Kubeconfig, filepath.Dir(box.KubectlPath))
	return box.Keep()
}

type demo struct {
	*sandbox.Sandbox
	// printed has the Pods' log lines that were already printed.
	printed map[string]bool
}

// login begins a command that runs in the login Pod.
const login = "-n slurm exec login-0 -c slurm -- "

func (d *demo) tour(ctx context.Context) error {
	example, err := d.PrepareExample(ctx, sandbox.Slurm2411)
	if err != nil {
		return err
	}
	return runSteps(ctx,
		d.show("NFD has labelled the nodes from slurmgate's source. The hardware is simulated.",
			"get nodes -L slurmgate.io/gpu.model,slurmgate.io/gpu.count,slurmgate.io/cuda.version,slurmgate.io/storage.nvme,slurmgate.io/locality"),
		d.show("Applying "+sandbox.ExampleDir+", with a simulated GPU: five plain StatefulSets.", "apply -k "+example),
		func(ctx context.Context) error { return d.Until(ctx, func() error { return d.printGateLogs(ctx) }) },
		d.show("slurm.conf has NodeSet=gpus Feature=h100 and PartitionName=gpu Nodes=gpus. That is now a label.",
			"get nodes -L partition.slurmgate.io/all,partition.slurmgate.io/gpu"),
		d.show("gpu-worker asked only for a GPU and slurm.partition: gpu.", "-n slurm get pods -o custom-columns=POD:.metadata.name,NODE:.spec.nodeName,RESTARTS:.status.containerStatuses[0].restartCount"),
		func(ctx context.Context) error { return d.Until(ctx, func() error { return d.checkWorkers(ctx) }) },
		d.show("Slurm knows each worker's hardware, which nobody typed.", login+"sinfo --Node --nodes=worker-0,gpu-worker-0 --Format=nodelist:14,partition:11,statecompact:7,gres:12,features:70"),
		d.show("A job that needs it.", login+"srun -p gpu -C h100 --gres=gpu:1 hostname"),
		d.rollOutUnderAJob,
		d.wakeAWorker,
	)
}

type step = func(context.Context) error

func runSteps(ctx context.Context, steps ...step) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// show returns a step that prints a kubectl command and its output.
func (d *demo) show(caption, args string) step {
	return func(ctx context.Context) error {
		d.Say(caption)
		output, err := d.Kubectl(ctx, strings.Fields(args)...)
		fmt.Printf("\n$ kubectl %s\n%s\n\n", args, output)
		return err
	}
}

// printGateLogs prints what is new in each gate's log. It returns nil once all four Pods run.
func (d *demo) printGateLogs(ctx context.Context) error {
	client := d.Client.CoreV1().Pods(sandbox.Slurm2411.Namespace())
	pods, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	running := 0
	for _, pod := range pods.Items {
		// There is no log until the gate has started.
		if log, err := client.GetLogs(pod.Name, &corev1.PodLogOptions{Container: "init-slurm"}).DoRaw(ctx); err == nil {
			for line := range strings.Lines(string(log)) {
				if dateTimeMessage := strings.SplitN(strings.TrimSpace(line), " ", 3); len(dateTimeMessage) == 3 {
					d.printOnce(pod.Name, "gate: "+dateTimeMessage[2])
				}
			}
		}
		if pod.Status.Phase == corev1.PodRunning {
			running++
			d.printOnce(pod.Name, "running on "+pod.Spec.NodeName)
		}
	}
	if running < 4 {
		return fmt.Errorf("%d of 4 Pods are running", running)
	}
	return nil
}

func (d *demo) printOnce(pod, message string) {
	if line := fmt.Sprintf("  %-13s %s", pod, message); !d.printed[line] {
		d.printed[line] = true
		d.Say(line)
	}
}

func (d *demo) checkWorkers(ctx context.Context) error {
	idle, err := d.Kubectl(ctx, strings.Fields(login+"sinfo --noheader --partition=all --nodes=worker-0,gpu-worker-0 --states=idle --responding --format=%D")...)
	if err == nil && idle != "2" {
		return fmt.Errorf("%q workers are idle, not 2", idle)
	}
	return err
}
