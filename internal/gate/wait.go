package gate

import (
	"context"
	"log"
	"net"
	"path/filepath"
	"slices"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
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
	*progress
	warned []string
}

// wait returns nil once the gate is open, or the reason that it is not at the time limit.
func wait(ctx context.Context, o options, logger *log.Logger) error {
	if o.Install != "" {
		if err := install(o.Install); err != nil {
			return err
		}
	}
	w, start := &waiter{options: o, progress: &progress{logger: logger}}, time.Now()
	if err := w.within(ctx, o.Timeout, w.untilOpen); err != nil {
		return err
	}
	logger.Printf("open after %v", time.Since(start).Round(time.Millisecond))
	return nil
}

// untilOpen starts over whenever a file changes, so that the gate opens only
// for what the Pod is about to read.
func (w *waiter) untilOpen(ctx context.Context) error {
	for ctx.Err() == nil {
		current := read(w.options)
		w.warn(current.warnings)
		fresh, cancel := whileFresh(ctx, current)
		if current.problem != "" {
			w.because(current.subject)(current.problem)
			pause(fresh, retryInterval)
		} else if err := w.forDaemons(fresh, current.config); err == nil && !current.stale() {
			cancel()
			return w.handOver(current)
		}
		cancel()
	}
	return ctx.Err()
}

// handOver leaves the files that later containers need.
func (w *waiter) handOver(r *reading) (err error) {
	if w.CopyConfig != "" {
		err = copyConfig(filepath.Dir(w.Config), w.CopyConfig)
	}
	if err == nil && w.StageMungeKey != "" {
		err = stageMungeKey(r.mungeKey, w.StageMungeKey)
	}
	return err
}

// whileFresh returns a context that ends when one of the files changes.
func whileFresh(ctx context.Context, r *reading) (context.Context, context.CancelFunc) {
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
		if _, err := w.prober(api.Dependency, nil).WaitForPort(ctx, endpoint); err != nil {
			return err
		}
	}
	if w.WaitFor.Accounting {
		if _, err := w.prober(api.Accounting, config).WaitForPort(ctx, config.Accounting...); err != nil {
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
	prober := w.prober(api.Controller, config)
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
func (w *waiter) prober(subject api.Subject, config *conf.Config) probe.Prober {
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

// warn logs the warnings that the last reading did not have.
func (w *waiter) warn(warnings []string) {
	for _, warning := range warnings {
		if !slices.Contains(w.warned, warning) {
			w.logger.Print("warning: ", warning)
		}
	}
	w.warned = warnings
}
