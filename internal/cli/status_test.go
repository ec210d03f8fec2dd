package cli_test

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/cli"
	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/controller/workers"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/slurmpods"
)

// cells separates a table's columns by |.
func cells(table string) string { return regexp.MustCompile(` {3,}`).ReplaceAllString(table, "|") }

func flagsFor(n slurmpods.Namespace, user *rest.Config) string {
	return " -n " + n.Name + " --kubeconfig " + apiserver.Kubeconfig(n.T, user)
}

func TestStatus(t *testing.T) {
	server := apiserver.New(t, apiserver.Options{})
	idle := slurmpods.Reported(api.StateIdle, "", api.WorkerReport{})

	t.Run("the table", func(t *testing.T) {
		n, end := slurmpods.NewNamespace(t, server), time.Unix(2000000000, 0)
		n.Pod("controller", slurm.Controller, slurmpods.Sidecar(api.WorkersName))
		n.Pod("w-10", slurm.Worker, slurmpods.Reported(api.StateDrained, "bad\x1b[2J\nDIMM", api.WorkerReport{}))
		n.Pod("w-2", slurm.Worker, slurmpods.Reported(api.StateBusy, "", api.WorkerReport{Jobs: 1, JobIDs: []string{"6"}}))
		leaving := n.Pod("w-3", slurm.Worker, slurmpods.Reported(api.StateDraining, "bye", api.WorkerReport{Jobs: 2, JobIDs: []string{"7", "8"}, Until: end}))
		expect.NoError(t, server.Client.Delete(t.Context(), leaving))
		flags := flagsFor(n, n.Reader(nil))

		out, notes := run(t, 0, "status"+flags, "")
		expect.Equal(t, "the table", cells(out), "POD|NODE|STATE|JOBS|UNTIL|REASON\nw-2|node-a|busy|1|unlimited|-\n"+
			"w-3|node-a|draining,terminating|2|"+end.Format(time.RFC3339)+"|bye\nw-10|node-a|drained|0|-|bad [2J...\n")
		expect.Equal(t, "warnings", notes, "")
		out, _ = run(t, 0, "status -o wide"+flags, "")
		expect.Contains(t, cells(out), "|lab|w-3|7,8|bye\n")

		out, _ = run(t, 0, "status -o json"+flags, "")
		var items []json.RawMessage
		expect.NoError(t, json.Unmarshal([]byte(out), &items))
		sameData(t, string(items[1]), "{namespace: "+n.Name+", pod: w-3, node: node-a, state: draining, terminating: true, cluster: lab, slurmNode: w-3, reason: bye, "+
			"jobs: 2, jobIDs: ['7', '8'], until: '"+end.Format(time.RFC3339)+"'}")

		_, notes = run(t, 1, "status -A"+flags, "")
		expect.Contains(t, notes, "forbidden")
		out, _ = run(t, 0, "status -A --kubeconfig "+apiserver.Kubeconfig(t, server.Config), "")
		expect.Contains(t, cells(out), "NAMESPACE|POD|", n.Name+"|w-2|")
	})

	t.Run("the configuration", func(t *testing.T) {
		n, since := slurmpods.NewNamespace(t, server), time.Unix(2000000000, 0)
		n.Pod("controller", slurm.Controller, slurmpods.Sidecar(api.WorkersName), func(pod *corev1.Pod) {
			pod.Spec.InitContainers[len(pod.Spec.InitContainers)-1].Command = []string{api.ReconfigureFlag + "/etc/slurm/slurm.conf"}
			source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: api.AcceptedPrefix + "conf"}}
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "conf", VolumeSource: corev1.VolumeSource{ConfigMap: source}})
		})
		stored := `{"version":"aaa","since":"` + since.UTC().Format(time.RFC3339) + `","waiting":{"version":"bbb","reason":"WaitingForJobs","message":"job\n7"}}`
		expect.NoError(t, server.Client.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: n.Name, Name: api.AcceptedPrefix + "conf", Annotations: map[string]string{api.ConfigStatusAnnotation: stored},
		}}))
		out, _ := run(t, 0, "status"+flagsFor(n, server.Config), "")
		expect.Contains(t, out, "ConfigMap "+n.Name+"/conf: version aaa is in effect, since "+since.Format(time.RFC3339)+"\n  Version bbb waits (WaitingForJobs). job 7\n")
		out, _ = run(t, 0, "status --config -o json"+flagsFor(n, server.Config), "")
		sameData(t, out, `[{"namespace":"`+n.Name+`","configMap":"conf",`+stored[1:]+"]")
		// This user may read only Pods.
		out, notes := run(t, 0, "status --config"+flagsFor(n, n.Reader(nil)), "")
		expect.Equal(t, "the output", out, "")
		expect.Contains(t, notes, "that you may read")
	})

	t.Run("a long reason is shortened, but not in JSON", func(t *testing.T) {
		n, reason := slurmpods.NewNamespace(t, server), strings.Repeat("é", 5000)
		n.Pod("w", slurm.Worker, slurmpods.Reported(api.StateDrained, reason, api.WorkerReport{}), slurmpods.Decided(api.Held, api.HeldByAdmin, reason))
		n.Lease(slurmpods.Cluster, slurmpods.Fresh)
		out, _ := run(t, 0, "status"+flagsFor(n, server.Config), "")
		expect.Contains(t, cells(out), "|"+strings.Repeat("é", 120)+"...\n")
		out, _ = run(t, 0, "status -o json"+flagsFor(n, server.Config), "")
		expect.Contains(t, out, reason, `"held": "Admin"`)
	})

	t.Run("the controller's conditions", func(t *testing.T) {
		n := slurmpods.NewNamespace(t, server)
		n.Pod("a", slurm.Worker, slurmpods.Reported(api.StateFailed, "no image", api.WorkerReport{}), slurmpods.Decided(api.Failing, api.FailedPull, "no image"))
		n.Pod("b", slurm.Worker, idle, slurmpods.Decided(api.Outdated, api.UpdateHalted, "a fails"))
		n.Lease(slurmpods.Cluster, slurmpods.Fresh)
		flags := flagsFor(n, server.Config)
		out, _ := run(t, 0, "status"+flags, "")
		expect.Contains(t, cells(out), "\na|node-a|failed|0|-|ImageNotPulled: no image\nb|node-a|idle|0|-|outdated (RolloutHalted)\n")
	})

	t.Run("five of six workers fail, and there is no worker controller", func(t *testing.T) {
		n := slurmpods.NewNamespace(t, server)
		n.FailingWorkers()
		out, _ := run(t, 0, "status"+flagsFor(n, server.Config), "")
		expect.Contains(t, cells(out), "\nfine|node-a|unknown|-|-|-\n",
			"\nwrong-key|node-a|unknown,failing|-|-|NotRegistered: its slurmd has not registered: Protocol authentication error\n",
			"\nno-event|node-a|unknown,failing|-|-|NotRegistered: its slurmd has not registered\n",
			"\nno-key|node-a|unknown,failing|-|-|GateClosed: ",
			"\nno-image|node-a|unknown,failing|-|-|ImageNotPulled: the container slurm has ImagePullBackOff\n",
			"\ncrashing|node-a|unknown,failing|-|-|ContainerFailing: the container slurm ended with the code 1")
	})

	t.Run("no workers", func(t *testing.T) {
		out, notes := run(t, 0, "status -o json"+flagsFor(slurmpods.NewNamespace(t, server), server.Config), "")
		expect.Equal(t, "the list", out, "[]\n")
		expect.Contains(t, notes, "no worker Pods")
	})

	const noController = "unknown|-|-|no worker controller is active; it was idle"
	for name, c := range map[string]struct {
		pod           []slurmpods.Change
		cluster       string
		lease         time.Duration
		sidecar, deny bool
		row, note     string
	}{
		"a controller outside a sidecar":      {[]slurmpods.Change{idle}, "lab", slurmpods.Fresh, false, false, "idle|0|-|-", ""},
		"never reported":                      {nil, "lab", slurmpods.Expired, false, false, "unknown|-|-|-", "slurm.manage-workers"},
		"Slurm does not answer":               {[]slurmpods.Change{slurmpods.Unanswered}, "lab", slurmpods.Fresh, true, false, "unknown|-|-|slurmctld does not answer; it was idle", "out of date"},
		"the Lease has run out":               {[]slurmpods.Change{idle}, "lab", slurmpods.Expired, true, false, noController, "out of date"},
		"the Lease is another cluster's":      {[]slurmpods.Change{idle}, "other", slurmpods.Fresh, true, false, noController, "out of date"},
		"no sidecar, and the Lease is hidden": {[]slurmpods.Change{idle}, "lab", slurmpods.Expired, false, true, noController, "out of date"},
	} {
		t.Run(name, func(t *testing.T) {
			n, user := slurmpods.NewNamespace(t, server), server.Config
			n.Pod("a", slurm.Worker, c.pod...)
			n.Pod("b", slurm.Worker, c.pod...)
			n.Lease(c.cluster, c.lease)
			if c.sidecar {
				n.Pod("controller", slurm.Controller, slurmpods.Sidecar(api.WorkersName))
			}
			if c.deny {
				user = n.Reader(nil)
			}
			out, notes := run(t, 0, "status"+flagsFor(n, user), "")
			expect.Contains(t, cells(out), "\na|node-a|"+c.row+"\n")
			expect.Contains(t, notes, c.note)
			expect.Equal(t, "warnings", strings.Count(notes, "\n"), min(1, len(c.note)))
		})
	}

	t.Run("a watch follows the real controller, and its end", func(t *testing.T) {
		n := slurmpods.NewNamespace(t, server)
		pod := n.Pod("w", slurm.Worker)
		var table, stream, notes expect.Buffer
		flags := flagsFor(n, server.Config)
		stopWatches := []func(){}
		for format, out := range map[string]*expect.Buffer{"text": &table, "json": &stream} {
			stopWatches = append(stopWatches, background(t, func(ctx context.Context) {
				expect.Equal(t, "the exit code", cli.Run(ctx, strings.Fields("slurmgate status --watch -o "+format+flags), nil, out, &notes), 0)
			}))
		}
		sees := func(text string) { expect.Eventually(t, text, func() string { return cells(table.String()) }) }
		sees("w|node-a|unknown|-|-|-\n")

		stopController := background(t, func(ctx context.Context) {
			err := workers.Run(ctx, server.Config, workers.Options{Namespace: n.Name, Interval: time.Second, Clock: clock.RealClock{}, Log: logr.Discard(),
				Slurm: func(_ context.Context, program string, args ...string) (string, error) {
					switch {
					case program == "squeue":
						return "7|RUNNING|1|UNLIMITED|w\n", nil
					case args[1] == "config":
						return "ClusterName = lab\nSlurmdPort = 6818\n", nil
					}
					return fmt.Sprintf("NodeName=w Arch=x86_64\n   State=MIXED+DRAIN\n   Reason=bad DIMM [root@1]\n   Comment=slurmgate: pod=%s/w uid=%s node=node-a\n", n.Name, pod.UID), nil
				}})
			expect.Equal(t, "the controller's error", err, nil)
		})
		sees("w|node-a|draining|1|unlimited|bad DIMM\n")
		stopController()
		sees("no worker controller is active; it was draining\n")
		expect.NoError(t, server.Client.Delete(t.Context(), pod, client.GracePeriodSeconds(0)))
		sees("w|node-a|deleted|")
		expect.Eventually(t, `"deleted": true`, stream.String)
		for _, stop := range stopWatches {
			stop()
		}
		expect.Equal(t, "headers", strings.Count(table.String(), "STATE"), 1)
		var first status.Worker
		expect.NoError(t, json.NewDecoder(strings.NewReader(stream.String())).Decode(&first))
		expect.Equal(t, "the first document", first.Pod, "w")
	})
}

// background runs work until the function that it returns is called, or the test ends.
func background(t *testing.T, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		work(ctx)
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	return stop
}
