// Command slurmgate-gate holds a Pod back until its Slurm cluster can take it.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/slurmgate/slurmgate/internal/gate"
)

func main() {
	// The gate mostly sleeps, in thousands of Pods: memory matters more than speed.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(25)

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	code := gate.Run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}
