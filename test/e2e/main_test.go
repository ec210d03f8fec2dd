// Package e2e tests slurmgate in the sandbox, against real Kubernetes, NFD,
// cert-manager and Slurm. Only the nodes' hardware is simulated.
//
// Tests that disturb the installation run first, one at a time. The others run
// in parallel, each in a namespace of its own.
package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/slurmgate/slurmgate/test/sandbox"
)

var box *sandbox.Sandbox

// suites are the Slurm versions under test. A test that needs only one uses mainSuite.
var (
	suites    = chooseSuites()
	mainSuite = suites[0]
)

func chooseSuites() (all []sandbox.Suite) {
	for name := range strings.SplitSeq(cmp.Or(os.Getenv("SLURM_SUITE"), string(sandbox.Slurm2411+","+sandbox.Slurm2205)), ",") {
		all = append(all, sandbox.Suite(name))
	}
	return all
}

func TestMain(m *testing.M) {
	if code, ok := sandbox.LeftOut("the end-to-end tests"); ok {
		os.Exit(code)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	box, err = sandbox.Start(ctx, sandbox.Options{Suites: suites, Progress: os.Stdout})
	stop()
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	code := m.Run()
	if code != 0 {
		fmt.Println(box.Diagnose(context.Background()))
	}
	if err := box.Stop(); err != nil {
		fmt.Println(err)
		code = 1
	}
	os.Exit(code)
}
