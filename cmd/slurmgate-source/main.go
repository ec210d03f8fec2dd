// Command slurmgate-source gives Node Feature Discovery a node's hardware.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/slurmgate/slurmgate/featuresource"
)

func main() {
	// The runtime's memory grows with the core count, and GPU nodes have hundreds.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(25)

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	code := featuresource.Main(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}
