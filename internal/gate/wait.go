package gate

import (
	"context"
	"fmt"
	"log"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/probe"
)

const (
	pollInterval = 100 * time.Millisecond
	// retryInterval is for faults that leave no mark on a file, such as a file server's.
	retryInterval = 5 * time.Second
)

// waiter is one run of the wait command.
type waiter struct {
	options
	logger *log.Logger

	mu     sync.Mutex
	reason string
	warned []conf.Finding
}

// wait returns nil once the gate is open, or the reason that it is not at the time limit.
func wait(ctx context.Context, o options, logger *log.Logger) error {
	if o.Install != "" {
		if err := install(o.Install); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var limit <-chan time.Time
	if o.Timeout > 0 {
		limit = time.After(o.Timeout)
	}

	w, start := &waiter{options: o, logger: logger}, time.Now()
	opened := make(chan error, 1)
	go func() { opened <- w.untilOpen(ctx) }()
	select {
	case <-limit:
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.reason == "" {
			w.reason = "waiting for a first answer"
		}
		return fmt.Errorf("gave up after %v %s", o.Timeout, w.reason)
	case err := <-opened:
		if err == nil && o.CopyConfig != "" {
			err = copyConfig(filepath.Dir(o.Config), o.CopyConfig)
		}
		if err == nil {
			logger.Printf("open after %v", time.Since(start).Round(time.Millisecond))
		}
		return err
	}
}

// untilOpen starts over whenever the configuration changes, so that the gate
// opens only for what the Pod is about to read.
func (w *waiter) untilOpen(ctx context.Context) error {
	for ctx.Err() == nil {
		current := readConfig(w.Config, w.Mounts)
		w.warn(current.config)
		if current.problem == "" && w.WaitFor.Accounting && len(current.config.Accounting) == 0 {
			current.problem = "it does not set AccountingStorageType=accounting_storage/slurmdbd, so there is no accounting to wait for"
		}
		fresh, cancel := whileFresh(ctx, current)
		if current.problem != "" {
			w.because("slurm.conf")(current.problem)
			select {
			case <-fresh.Done():
			case <-time.After(retryInterval):
			}
		} else if err := w.forDaemons(fresh, current.config); err == nil && !current.stale() {
			cancel()
			return nil
		}
		cancel()
	}
	return ctx.Err()
}

// whileFresh returns a context that ends when one of the files changes.
func whileFresh(ctx context.Context, r reading) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		ticker := time.NewTicker(pollInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				if r.stale() {
					return
				}
			}
		}
	}()
	return ctx, cancel
}

// forDaemons waits for everything on the network. The controller comes last,
// so that its answer is the newest. config is nil if there is none.
func (w *waiter) forDaemons(ctx context.Context, config *conf.Config) error {
	for _, endpoint := range w.WaitFor.Endpoints {
		if _, err := w.prober("a dependency", nil).WaitForPort(ctx, endpoint); err != nil {
			return err
		}
	}
	if w.WaitFor.Accounting {
		if _, err := w.prober("slurmdbd", config).WaitForPort(ctx, config.Accounting...); err != nil {
			return err
		}
	}
	if !w.Role.NeedsController() {
		return nil
	}

	controllers, port, takeover := slices.Clone(w.Controllers), slurm.ControllerPort, conf.DefaultControllerTimeout
	if config != nil {
		port, takeover = config.ControllerPort, config.ControllerTimeout
		if len(controllers) == 0 {
			controllers = slices.Clone(config.Controllers)
		}
	}
	for i := range controllers {
		controllers[i] = controllers[i].WithDefaultPort(port)
	}
	prober := w.prober("the controller", config)
	if len(controllers) == 0 {
		prober.Report("the files in sight do not name it; set the annotation slurm.controller")
	}
	serving, err := prober.WaitForController(ctx, controllers, takeover)
	if err == nil {
		w.logger.Printf("the controller %s is serving", serving)
	}
	return err
}

// prober resolves names as Slurm will under config.
func (w *waiter) prober(subject string, config *conf.Config) probe.Prober {
	family := probe.AnyFamily
	switch {
	case config == nil || config.IPv4 == config.IPv6:
	case config.IPv4:
		family = probe.IPv4
	default:
		family = probe.IPv6
	}
	return probe.Prober{Resolver: net.DefaultResolver, Family: family, Report: w.because(subject)}
}

// because returns a function that logs why the gate waits for subject, once per reason.
func (w *waiter) because(subject string) func(detail string) {
	return func(detail string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if reason := "waiting for " + subject + ": " + detail; reason != w.reason {
			w.reason = reason
			w.logger.Print(reason)
		}
	}
}

// warn logs the warnings that the last reading did not have.
func (w *waiter) warn(config *conf.Config) {
	if config == nil {
		return
	}
	for _, warning := range config.Warnings {
		if !slices.Contains(w.warned, warning) {
			w.logger.Print("warning: ", warning)
		}
	}
	w.warned = config.Warnings
}
