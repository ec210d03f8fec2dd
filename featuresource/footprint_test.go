package featuresource_test

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/program"
)

func TestWatchStaysSmallOnManyCores(t *testing.T) {
	dir := t.TempDir()
	var log expect.Buffer
	watch := exec.CommandContext(t.Context(), program.Build(t, "slurmgate-source"),
		"watch", "--root", largeHost(t), "--features-dir", dir, "--interval", "10ms", "--metrics-bind-address", "127.0.0.1:0")
	// The runtime sets itself up by this as it would by the core count.
	watch.Env, watch.Stderr = append(os.Environ(), "GOMAXPROCS=256"), &log
	expect.NoError(t, watch.Start())
	expect.Eventually(t, "published", log.String)

	get, counter := scraper(t, log.String()), regexp.MustCompile(`\nslurmgate_source_probes_total (\d+)`)
	for range 1000 {
		get("/metrics")
	}
	expect.Eventually(t, "true", func() string {
		probes, _ := strconv.Atoi(counter.FindStringSubmatch(get("/metrics"))[1])
		return strconv.FormatBool(probes >= 1000)
	})
	resident := program.MemoryKiB(t, watch.Process.Pid, "VmRSS")
	t.Logf("%d KiB resident, %d of them the program's own file", resident, program.MemoryKiB(t, watch.Process.Pid, "RssFile"))
	if resident >= 16<<10 {
		t.Errorf("%d KiB resident, want under 16 MiB", resident)
	}

	expect.NoError(t, watch.Process.Signal(syscall.SIGTERM))
	expect.NoError(t, watch.Wait())
	expect.Contains(t, published(dir)(), "gpu.model=h100")
}
