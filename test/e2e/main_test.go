// Package e2e tests slurmgate in the sandbox, against real Kubernetes, NFD,
// cert-manager and Slurm. Only the nodes' hardware is simulated.
//
// Tests that disturb the installation run first, one at a time. The others run
// in parallel, each in a namespace of its own.
package e2e

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

var box *sandbox.Sandbox

// suites are the Slurm versions under test. A test that needs only one uses mainSuite.
var (
	suites    = chooseSuites(sandbox.Slurm2411)
	mainSuite = suites[0]
	// ownershipSuites add the newest Slurm by default. Whose a drain is rests on Slurm's English messages, which any release may change.
	ownershipSuites = chooseSuites(sandbox.Slurm2411, sandbox.SlurmLatest)
)

// chooseSuites returns those in SLURM_SUITE, or else the given ones.
func chooseSuites(otherwise ...sandbox.Suite) (all []sandbox.Suite) {
	for _, name := range slurm.SplitList(os.Getenv("SLURM_SUITE")) {
		all = append(all, sandbox.Suite(name))
	}
	if len(all) == 0 {
		return otherwise
	}
	return all
}

func TestMain(m *testing.M) {
	if code, ok := sandbox.LeftOut("the end-to-end tests"); ok {
		os.Exit(code)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	box, err = sandbox.Start(ctx, sandbox.Options{Suites: ownershipSuites, Progress: os.Stdout})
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
