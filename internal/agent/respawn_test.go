package agent

import (
	"context"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestASupervisedCommandIsStartedAgainAndStoppedWithSIGTERM(t *testing.T) {
	const script = `if [ ! -e "$0" ]; then echo first >"$0"; exit 3; fi
trap 'echo stopped >>"$0"; exit' TERM; echo second >>"$0"; while :; do sleep 0.1; done`
	var output expect.Buffer
	path := filepath.Join(t.TempDir(), "runs")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	done := make(chan struct{})
	go func() {
		defer close(done)
		Supervise(ctx, []string{"sh", "-c", script, path}, log.New(&output, "", 0))
	}()
	expect.Eventually(t, "second", func() string {
		runs, _ := os.ReadFile(path) // It is not there at first.
		return string(runs)
	})
	stop()
	<-done
	expect.Equal(t, "the runs", expect.ReadFile(t, path), "first\nsecond\nstopped\n")
	expect.Equal(t, "the log", output.String(), "sh has ended (exit status 3); starting it again\n")
}
