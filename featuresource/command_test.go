package featuresource_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/featuresource"
	"github.com/slurmgate/slurmgate/test/expect"
)

// start runs the program. Its log ends with "exit CODE".
func start(ctx context.Context, args ...string) (stdout, log *expect.Buffer) {
	stdout, log = new(expect.Buffer), new(expect.Buffer)
	go func() { fmt.Fprintln(log, "exit", featuresource.Main(ctx, args, stdout, log)) }()
	return stdout, log
}

// published returns a function that reads the feature file in dir.
func published(dir string) func() string {
	return func() string {
		content, _ := os.ReadFile(dir + "/slurmgate") // It is absent at first.
		return string(content)
	}
}

func TestTheHookPrintsOnlyLabelsAndSucceedsDespiteAFault(t *testing.T) {
	root, want := extract(t, "cpu-server")
	expect.WriteFile(t, root+"/sys/module/nvidia/version", "?")
	stdout, log := start(t.Context(), "--root", root)
	expect.Eventually(t, "exit 0", log.String)
	expect.Contains(t, log.String(), "/sys/module/nvidia/version")
	if stdout.String() != want {
		t.Errorf("got:\n%s", stdout)
	}
}

func TestAFlagOverridesTheLocality(t *testing.T) {
	root, _ := extract(t, "aws-g5")
	stdout, log := start(t.Context(), "--root", root, "--locality", "Edge")
	expect.Eventually(t, "exit 0", log.String)
	if got := stdout.String(); !strings.Contains(got, "locality=edge\n") || strings.Contains(got, "provider") {
		t.Errorf("got:\n%s", got)
	}
}

func TestWatchFollowsTheHostAndLeavesItsFileBehind(t *testing.T) {
	root, labels := extract(t, "no-driver-yet")
	dir := t.TempDir()
	ctx, stop := context.WithCancel(t.Context())
	_, log := start(ctx, "--root", root, "watch", "--features-dir", dir, "--interval", "10ms")
	expect.Eventually(t, "Z\n"+labels, published(dir))

	expect.WriteFile(t, root+"/sys/module/nvidia/version", "570.86.15\n")
	expect.Eventually(t, "cuda.version=12.8", published(dir))
	stop()
	expect.Eventually(t, "exit 0", log.String)
	expect.Contains(t, published(dir)(), "# +expiry-time=", "cuda.version=12.8")
}

func TestBadUsageNamesTheCause(t *testing.T) {
	for args, want := range map[string]string{
		"--root /no/such/folder": "is not a folder\nexit 2",
		"--locality moon":        "use edge, cloud, on-prem\nexit 2",
		"wach":                   "unknown command \"wach\"; see --help\nexit 2",
		"watch now":              "unexpected argument \"now\"\nexit 2",
		"watch --expiry 1s":      "three times as long\nexit 2",
		"watch --root " + t.TempDir() + " --features-dir /no/such/folder": "no such file or directory\nexit 1",
	} {
		_, log := start(t.Context(), strings.Fields(args)...)
		expect.Eventually(t, want, log.String)
	}
}
