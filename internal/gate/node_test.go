package gate

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestThePodsOwnHookRunsAfterTheDrainAndBeforeSlurmdStops(t *testing.T) {
	for name, drainErr := range map[string]error{"after a drain": nil, "after one that failed": errors.New("no answer")} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "order")
			o, err := parseNodeOptions("drain-node", []string{"--state-dir=d", "--name=n", "--timeout=1h", "--", "sh", "-c", `echo "$@" >>"$0"`, path, "--", "--timeout=own"}, io.Discard)
			expect.NoError(t, err)
			var beforeStop string
			err = o.preStop(t.Context(),
				func(context.Context) error { expect.WriteFile(t, path, "drained\n"); return drainErr },
				func() error { beforeStop = expect.ReadFile(t, path); return nil })
			expect.Equal(t, "the order", beforeStop, "drained\n-- --timeout=own\n")
			expect.Equal(t, "the drain's error is returned", errors.Is(err, drainErr), true)
		})
	}
}

func TestThePodsOwnSleepComesAfterTheDrain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o, err := parseNodeOptions("drain-node", strings.Fields("--state-dir=d --name=n --timeout=1h --then-sleep=7s"), io.Discard)
		expect.NoError(t, err)
		var drained time.Time
		expect.NoError(t, o.preStop(t.Context(), func(context.Context) error { drained = time.Now(); return nil }, func() error { return nil }))
		expect.Equal(t, "the sleep", time.Since(drained), 7*time.Second)
	})
}

func TestBadFlagsOfTheNodesCommandsAreRefused(t *testing.T) {
	for line, want := range map[string]string{
		"keep-node --name=n":                      "--state-dir is required",
		"manage-node --state-dir=d --name=n":      "a command is required",
		"keep-node --state-dir=d --name=n slurmd": `unexpected argument "slurmd"`,
		"drain-node --state-dir=d --name=n":       "--timeout is required",
		"clear-node --state-dir=d --name=ALL":     `"ALL" is not the name of one node`,
		"check-node --state-dir=d --name=n[1-2]":  `"n[1-2]" is not the name of one node`,
	} {
		t.Run(line, func(t *testing.T) {
			words := strings.Fields(line)
			_, err := parseNodeOptions(words[0], words[1:], io.Discard)
			expect.ErrorContains(t, err, want)
		})
	}
}
