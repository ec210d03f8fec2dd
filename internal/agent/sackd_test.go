package agent

import (
	"context"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm/sack"
	"github.com/slurmgate/slurmgate/test/expect"
)

// A script stands in for sackd. The end-to-end tests have the real one.
func TestSackdIsReloadedForNewKeysAndStoppedWithSIGINT(t *testing.T) {
	// Under nohup the script would inherit an ignored SIGHUP, which a shell cannot trap.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	defer signal.Reset(syscall.SIGHUP)
	dir := t.TempDir()
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Setenv(sack.JWKSVariable, dir+"/absent")
	t.Setenv(sack.KeyVariable, dir+"/key")
	expect.WriteFile(t, dir+"/key", "old")
	expect.WriteFile(t, dir+"/log", "")
	expect.WriteFile(t, dir+"/sackd", "#!/bin/sh\nexec >"+dir+`/log; trap 'echo HUP' HUP; trap 'echo INT; exit' INT; echo "$0 $*"; while :; do sleep 0.05; done`)
	expect.NoError(t, os.Chmod(dir+"/sackd", 0o755))
	said := func() string { return expect.ReadFile(t, dir+"/log") }

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() { _ = RunSackd(ctx, []string{"--conf-server=ctl"}, log.New(io.Discard, "", 0)) }()
	expect.Eventually(t, "-D", said)
	expect.WriteFile(t, dir+"/key", "new")
	expect.Eventually(t, "HUP", said)
	stop()
	expect.EventuallyEqual(t, "its log", said, dir+"/sackd -D --conf-server=ctl\nHUP\nINT\n")
}

func TestAnImageWithoutSackdIsToldBothWaysOut(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	expect.ErrorContains(t, RunSackd(t.Context(), nil, log.New(io.Discard, "", 0)), "install the package sackd", "before 23.11", "slurm.munge-secret")
}
