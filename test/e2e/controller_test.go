package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
	"github.com/slurmgate/slurmgate/test/slurmconfs"
)

// slurmHost starts a Pod, with a Service of the same name, in which a test runs
// Slurm by hand. The hosts of a namespace share their munge key and /state.
func (n namespace) slurmHost(name string, suite sandbox.Suite) {
	n.t.Helper()
	n.apply(podYAML(name, "", "image: "+suite.Image()+", command: [sleep, infinity], volumeMounts: [{name: state, mountPath: /state}]",
		fmt.Sprintf("volumes: [{name: state, hostPath: {path: %s/%s, type: DirectoryOrCreate}}]", box.Dir(), n.name)))
	n.kubectl("expose pod " + name + " --port=6817")
	n.podIn(corev1.PodRunning, name)
	n.shell(name, `umask 077; printf %064d 0 >/etc/munge/munge.key; mkdir -p -m 755 /run/munge; munged --force`)
}

// startController starts slurmctld in the background, with its log in /tmp/log.
func (n namespace) startController(host, config string) {
	n.t.Helper()
	n.shell(host, "cat >/etc/slurm/slurm.conf <<'END'\n"+config+"END\nslurmctld -D >/tmp/log 2>&1 </dev/null &\necho $! >/tmp/pid")
}

func (n namespace) killController(host string) {
	n.t.Helper()
	n.shell(host, "kill -KILL $(cat /tmp/pid)")
}

func (n namespace) controllerLog(host string) func() string {
	return func() string { return n.shell(host, "cat /tmp/log") }
}

func controllerConfig(lines string) string {
	return "ClusterName=lab\n" + strings.Replace(slurmconfs.Runtime, "/tmp/state", "/state", 1) + lines
}

func TestAControllerWaitingForSlurmdbdDoesNotOpenTheGate(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.slurmHost("ctl", mainSuite)
	config := controllerConfig("SlurmctldHost=ctl\n")
	n.startController("ctl", config+"AccountingStorageType=accounting_storage/slurmdbd\nAccountingStorageHost=127.0.0.1\n")
	n.apply(podYAML("p", "slurm.role: worker, slurm.controller: ctl", "command: ['true']", "restartPolicy: Never"))
	// Slurm 22.05 opens its port only after it has reached slurmdbd.
	if mainSuite == sandbox.Slurm2205 {
		n.gateSays("p", "ctl:6817 refuses connections")
	} else {
		n.gateSays("p", "ctl:6817 listens but is not serving yet")
	}

	// The gate must stay shut while the controller tries for slurmdbd a few more times.
	tries := func() int { return strings.Count(n.controllerLog("ctl")(), "Connection refused") }
	enough := tries() + 3
	expect.EventuallyEqual(t, "slurmctld has tried again", func() bool { return tries() >= enough }, true)
	if log := n.log("p", "init-slurm"); strings.Contains(log, "open after") {
		t.Fatalf("the gate opened:\n%s", log)
	}

	n.killController("ctl")
	n.startController("ctl", config)
	n.podIn(corev1.PodSucceeded, "p")
}

func TestAStandbyOpensTheGateOnceCommandsWork(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		n := newNamespace(t)
		config := controllerConfig("SlurmctldHost=primary\nSlurmctldHost=backup\nSlurmctldTimeout=20\nMessageTimeout=2\nSlurmctldLogFile=/tmp/dated\n")
		n.kubectl("create configmap conf --from-literal", "slurm.conf="+config)
		n.slurmHost("primary", suite)
		n.slurmHost("backup", suite)
		n.startController("primary", config)
		expect.Eventually(t, "Running as primary controller", n.controllerLog("primary"))
		n.startController("backup", config)
		expect.Eventually(t, "running in background mode", n.controllerLog("backup"))
		// A backup takes over only from a primary that has left a heartbeat.
		expect.Eventually(t, "heartbeat", func() string { return n.shell("backup", "ls /state") })

		n.killController("primary")
		n.apply(podYAML("p", "slurm.role: worker, slurm.config: conf", "command: ['true']", "restartPolicy: Never"))
		if suite != sandbox.SlurmLatest {
			// An older backup does not say whether it has taken over. So the gate opens at once, and a command waits.
			n.podIn(corev1.PodSucceeded, "p")
			n.shell("backup", "sinfo")
			return
		}
		n.gateSays("p", "backup:6817 is a standby")
		n.podIn(corev1.PodSucceeded, "p")

		opened := timeOf(t, n.log("p", "init-slurm"), `(\S+ \S+) the controller backup:6817 is serving`, "2006/01/02 15:04:05")
		tookOver := timeOf(t, n.shell("backup", "cat /tmp/dated"), `\[(\S+)\].*taking over`, "2006-01-02T15:04:05")
		t.Logf("the gate opened %v after the takeover", opened.Sub(tookOver))
		if opened.Before(tookOver) {
			t.Errorf("the gate opened at %v, and the backup took over at %v", opened, tookOver)
		}
	})
}

// timeOf returns the time on the line of a log that matches pattern.
func timeOf(t *testing.T, log, pattern, layout string) time.Time {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(log)
	if match == nil {
		t.Fatalf("%q is not in:\n%s", pattern, log)
	}
	at, err := time.Parse(layout, match[1])
	expect.NoError(t, err)
	return at
}
