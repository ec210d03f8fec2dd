// Package lowmem starts the programs that run once per Pod or per node. They
// mostly sleep, thousands at a time, so their memory matters more than their speed.
package lowmem

import (
	"context"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
)

// fewCores is as many as cost no memory to speak of.
const fewCores = 8

// oneCore is a GOMAXPROCS of 1 that no user would write.
const oneCore = "01"

// Main calls run with a context that ends on SIGTERM or SIGINT, and exits with its result.
func Main(run func(ctx context.Context, args []string, stdout, stderr io.Writer) int) {
	// The runtime has by now taken some 30 KiB for each core, and never gives it
	// back. GPU nodes have hundreds, so start over with one; if that fails, go on.
	cores := runtime.GOMAXPROCS(1)
	if self, err := os.Executable(); cores > fewCores && err == nil && os.Setenv("GOMAXPROCS", oneCore) == nil {
		_ = syscall.Exec(self, os.Args, os.Environ()) //nolint:gosec // It is this program again.
	}
	if os.Getenv("GOMAXPROCS") == oneCore {
		_ = os.Unsetenv("GOMAXPROCS") // It is not for the programs that this one starts.
	}
	debug.SetGCPercent(25)

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}
