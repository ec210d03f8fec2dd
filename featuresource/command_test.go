package featuresource_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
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

func TestTheHookPrintsOnlyLabelsAndSucceedsDespiteAnError(t *testing.T) {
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
		"--root /no/such/directory": "is not a directory\nexit 2",
		"--locality moon":           "use edge, cloud, on-prem\nexit 2",
		"wach":                      "unknown command \"wach\"; see --help\nexit 2",
		"watch now":                 "unexpected argument \"now\"\nexit 2",
		"watch --expiry 1s":         "three times as long\nexit 2",
		"watch --root " + t.TempDir() + " --features-dir /no/such/directory": "no such file or directory\nexit 1",
	} {
		_, log := start(t.Context(), strings.Fields(args)...)
		expect.Eventually(t, want, log.String)
	}
}

func TestSkippysLabelsHaveItsValues(t *testing.T) {
	for machine, want := range map[string]string{
		"dgx-h100":      "capability.skippy.io/nvidia-cuda=12\ncapability.skippy.io/nvidia-gpu=\n",
		"no-driver-yet": "capability.skippy.io/nvidia-gpu=\n",
		"mi300x":        "",
	} {
		root, labels := extract(t, machine)
		stdout, log := start(t.Context(), "--root", root, "--skippy")
		expect.Eventually(t, "exit 0", log.String)
		if stdout.String() != want+labels {
			t.Errorf("%s got:\n%s", machine, stdout)
		}
	}
}

func TestExplainShowsEachLabelsFile(t *testing.T) {
	root, labels := extract(t, "dgx-h100")
	stdout, log := start(t.Context(), "--root", root, "--explain")
	expect.Eventually(t, "exit 0", log.String)
	expect.Contains(t, strings.Join(strings.Fields(stdout.String()), " "),
		"slurmgate.io/cuda.version 12.4 /sys/module/nvidia/version",
		"slurmgate.io/cuda.toolkit 12.2 /usr/local/cuda/version.json",
		"slurmgate.io/gpu.model h100 /sys/bus/pci/devices/0000:1b:00.0/device",
		"slurmgate.io/storage.lustre true /proc/1/mountinfo")
	if fields := len(strings.Fields(stdout.String())); fields != 3*(strings.Count(labels, "\n")+1) {
		t.Errorf("a label lacks its origin:\n%s", stdout)
	}
}

func TestWatchFollowsAnAdminsTable(t *testing.T) {
	root, _ := extract(t, "unknown-card")
	dir, table := t.TempDir(), t.TempDir()+"/gpus.txt"
	expect.WriteFile(t, table, "")
	log := startWatch(t, root, dir, "--gpu-table", table)
	expect.WriteFile(t, table, "r100 288 rubin - 10de:7ffe\n")
	expect.Eventually(t, "gpu.model=r100", published(dir))
	expect.WriteFile(t, table, "r100\n")
	expect.Eventually(t, "keeping the last good table", log.String)
	expect.Contains(t, published(dir)(), "gpu.model=r100")
}

// startWatch returns once watch has published. When the test ends it waits for watch to end.
func startWatch(t *testing.T, root, dir string, flags ...string) *expect.Buffer {
	t.Helper()
	_, log := start(t.Context(), append([]string{"watch", "--root", root, "--features-dir", dir, "--interval", "10ms"}, flags...)...)
	t.Cleanup(func() { expect.Eventually(t, "exit 0", log.String) })
	expect.Eventually(t, "published", log.String)
	return log
}

// scraper returns a function that gets a path from the server that a log names.
func scraper(t testing.TB, log string) func(path string) string {
	t.Helper()
	address := regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(log)[1]
	return func(path string) string {
		response, err := http.Get("http://" + address + path)
		expect.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		expect.NoError(t, err)
		return response.Status + "\n" + string(body)
	}
}

func TestAReadErrorIsLoggedOnceAndCountedAndTheLastGoodValueStays(t *testing.T) {
	root, labels := extract(t, "dgx-h100")
	dir := t.TempDir()
	log := startWatch(t, root, dir, "--metrics-bind-address", "127.0.0.1:0")
	get := scraper(t, log.String())

	expect.WriteFile(t, root+"/sys/module/nvidia/version", "")
	expect.Eventually(t, "true", func() string {
		return fmt.Sprint(regexp.MustCompile(`detector_errors_total{detector="driver"} \d\d`).MatchString(get("/metrics")))
	})
	expect.Contains(t, get("/metrics"), `slurmgate_source_detector_errors_total{detector="gpu"} 0`,
		fmt.Sprintln("slurmgate_source_features_published", strings.Count(labels, "\n")), "slurmgate_source_last_success_timestamp_seconds 1.")
	expect.Contains(t, get("/healthz"), "200 OK")
	expect.Contains(t, published(dir)(), labels)
	if n := strings.Count(log.String(), "/sys/module/nvidia/version"); n != 1 {
		t.Errorf("the error was logged %d times", n)
	}

	expect.NoError(t, os.Remove(root+"/sys/module/nvidia/version"))
	expect.Eventually(t, "Z\n"+without(labels, "gpu.driver", "cuda.version", "cuda.code"), published(dir))
}
