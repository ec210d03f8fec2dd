package gate_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/slurmgate/slurmgate/internal/gate"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/fakectld"
)

// run starts the gate. Its output ends with "exit CODE".
func run(ctx context.Context, args ...string) func() string {
	var output expect.Buffer
	go func() { fmt.Fprintln(&output, "exit", gate.Run(ctx, args, &output, &output)) }()
	return output.String
}

func confFor(controller slurm.Endpoint) string {
	return fmt.Sprintf("ClusterName=lab\nSlurmctldHost=ctl-0(%s)\nSlurmctldPort=%d\n", controller.Host, controller.Port)
}

func TestAWorkerSaysEachReasonOnceAndThenOpens(t *testing.T) {
	t.Parallel()
	dir, release := t.TempDir(), make(chan struct{})
	write := func(name, content string) { expect.WriteFile(t, filepath.Join(dir, name), content) }
	output := run(t.Context(), "wait", "--role", "slurmd", "--config", filepath.Join(dir, "slurm.conf"))

	reasons := []string{}
	says := func(reason string) {
		t.Helper()
		expect.Eventually(t, reason, output)
		reasons = append(reasons, reason)
	}
	says("slurm.conf: the file does not exist [reason=Config/Missing target=" + dir + "/slurm.conf]")
	write("ready", "false\n")
	says(`ready reads "false", not true [reason=Config/NotReady target=` + dir + "/ready]")
	write("slurm.conf", confFor(fakectld.Absent(t))+"Include nodes.conf\n")
	write("ready", "True\r\n")
	says("[reason=Config/Missing target=" + dir + "/nodes.conf]")
	write("nodes.conf", "NodeName=\n")
	says("nodes.conf:1: NodeName= has no value")
	says("[reason=Config/Invalid target=" + dir + "/nodes.conf]")
	write("nodes.conf", "NodeName=n1\n")
	says("refuses connections [reason=Controller/Unreachable target=127.")
	write("slurm.conf", confFor(fakectld.Start(t, fakectld.Starting(release)).Endpoint))
	says("listens but is not serving yet")
	says("[reason=Controller/NotServing target=127.")
	close(release)
	says("exit 0")
	for _, reason := range reasons {
		if n := strings.Count(output(), reason); n != 1 {
			t.Errorf("%q was said %d times:\n%s", reason, n, output())
		}
	}
}

func TestAControllerWaitsOnlyForItsConfig(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "slurm.conf")
	expect.WriteFile(t, path, confFor(fakectld.Absent(t))+"Epilog={X}\n")
	output := run(t.Context(), "wait", "--role=controller", "--config="+path)
	expect.Eventually(t, "exit 0", output)
	expect.Contains(t, output(), "warning: "+path+":4: Epilog")
}

func TestANamedControllerTakesItsPortFromTheConfig(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "slurm.conf")
	expect.WriteFile(t, path, confFor(fakectld.Absent(t)))
	expect.Eventually(t, "exit 0", run(t.Context(), "wait", "--role=login", "--config="+path, "--controller=127.0.0.1"))
}

func TestDependenciesHoldTheGate(t *testing.T) {
	t.Parallel()
	path, up, down := filepath.Join(t.TempDir(), "slurm.conf"), fakectld.Start(t, fakectld.Serving), fakectld.Absent(t)
	expect.Eventually(t, "waiting for a dependency: "+down.String()+" refuses",
		run(t.Context(), "wait", "--role=accounting", fmt.Sprintf("--wait-for=%s,%s", up, down)))

	expect.WriteFile(t, path, confFor(down))
	output := run(t.Context(), "wait", "--role=controller", "--config="+path, "--wait-for=accounting")
	expect.Eventually(t, "no accounting to wait for", output)
	accounting := confFor(down) + fmt.Sprintf(
		"AccountingStorageType=accounting_storage/slurmdbd\nAccountingStorageHost=%s\nAccountingStoragePort=%d\n", down.Host, down.Port)
	expect.WriteFile(t, path, accounting)
	expect.Eventually(t, "waiting for slurmdbd", output)
	expect.WriteFile(t, path, accounting+"AccountingStorageBackupHost=127.0.0.1\n")
	expect.Eventually(t, "exit 0", output)
}

func TestIncludesAreReadThroughTheMounts(t *testing.T) {
	t.Parallel()
	main, nodes := filepath.Join(t.TempDir(), "prod.conf"), filepath.Join(t.TempDir(), "key")
	expect.WriteFile(t, main, confFor(fakectld.Absent(t))+"Include nodes.conf\nInclude /opt/baked.conf\n")
	output := run(t.Context(), "wait", "--role=controller", "--config="+main,
		"--mount=/etc/slurm/slurm.conf="+main, "--mount=/etc/slurm/nodes.conf="+nodes)
	expect.Eventually(t, `/etc/slurm/slurm.conf:4: the included file "/etc/slurm/nodes.conf" does not exist`, output)
	expect.WriteFile(t, nodes, "NodeName=n1\n")
	expect.Eventually(t, "exit 0", output)
	expect.Contains(t, output(), `"/opt/baked.conf" is on none of the configuration's volumes`)
}

func TestTheTimeLimitLeavesTheReasonForTheKubelet(t *testing.T) {
	t.Parallel()
	message := filepath.Join(t.TempDir(), "termination-log")
	expect.WriteFile(t, message, "")
	expect.Eventually(t, "exit 1\n", run(t.Context(), "wait", "--role=rest", "--timeout=3",
		"--controller="+fakectld.Absent(t).String(), "--termination-log="+message))
	expect.Contains(t, expect.ReadFile(t, message), "gave up after 3s waiting for the controller", "refuses connections [reason=Controller/Unreachable")
}

func TestBadUsageExitsWithTwo(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"":                                  "Usage:",
		"copy only-one":                     "Usage:",
		"wait":                              "--role is required",
		"wait --role chef":                  `"chef" is not a role`,
		"wait --role worker":                "give --config or --controller",
		"wait --role master --timeout soon": "not a time limit",
		"wait --role master --wait-for db":  "has no port",
		"wait --role master --mount etc":    "absolute paths",
		"drain-node":                        "--state-dir is required",
		"wait --role master stray":          `unexpected argument "stray"`,
		"wait --role master --wait-for accounting": "need --config",
	} {
		t.Run(args, func(t *testing.T) {
			output := run(t.Context(), strings.Fields(args)...)
			expect.Eventually(t, "exit 2", output)
			expect.Contains(t, output(), want)
		})
	}
}

func TestCopyKeepsModesAndLinksAndCanRunTwice(t *testing.T) {
	t.Parallel()
	image, to := t.TempDir(), t.TempDir()
	expect.WriteFile(t, image+"/real/bin/srun", "#!/bin/sh\n")
	expect.NoError(t, os.Chmod(image+"/real/bin/srun", 0o555))
	expect.NoError(t, os.Symlink("srun", image+"/real/bin/salloc"))
	expect.NoError(t, os.Symlink("real", image+"/current"))
	for range 2 {
		expect.Eventually(t, "exit 0", run(t.Context(), "copy", image+"/current", to))
	}
	info, err := os.Stat(to + "/bin/salloc")
	expect.NoError(t, err)
	if target, _ := os.Readlink(to + "/bin/salloc"); info.Mode() != fs.FileMode(0o555) || target != "srun" {
		t.Errorf("got mode %v and link %q", info.Mode(), target)
	}

	expect.Eventually(t, "this image has no such directory\nexit 1", run(t.Context(), "copy", image+"/none", to))
	expect.NoError(t, syscall.Mkfifo(image+"/real/pipe", 0o600))
	expect.Eventually(t, "a pipe or a socket\nexit 1", run(t.Context(), "copy", image+"/real", to))
}
