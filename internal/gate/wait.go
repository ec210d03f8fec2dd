package gate

import (
	"context"
	"log"
	"net"
	"path/filepath"
	"slices"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/probe"
)

const (
	pollInterval = 100 * time.Millisecond
	// retryInterval is for errors that do not change a file, such as a file server's.
	retryInterval = 5 * time.Second
)

// waiter is one run of the wait command.
type waiter struct {
	options
	log    *progress.Log
	warned []string
}

// wait returns nil once the gate is open, or the reason that it is not at the time limit.
func wait(ctx context.Context, o options, logger *log.Logger) error {
	if o.Install != "" {
		if err := install(o.Install); err != nil {
			return err
		}
	}
	w, start := &waiter{options: o, log: &progress.Log{Logger: logger}}, time.Now()
	if err := w.log.Within(ctx, o.Timeout, w.untilOpen); err != nil {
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
		fresh, cancel := untilChanged(ctx, current)
		if current.reason != ready {
			w.log.Waiting(current.subject, current.reason)
			progress.Pause(fresh, retryInterval)
		} else if err := w.waitForDaemons(fresh, current.config); err == nil && !current.stale() {
			cancel()
			return w.writeOutputs(current)
		}
		cancel()
	}
	return ctx.Err()
}

// writeOutputs writes the files that later containers need.
func (w *waiter) writeOutputs(s *snapshot) (err error) {
	if w.CopyConfig != "" {
		err = copyConfig(filepath.Dir(w.Config), w.CopyConfig)
	}
	if err == nil && w.Restrict != "" {
		err = restrict(w.Restrict)
	}
	if err == nil && w.StageMungeKey != "" {
		err = stageMungeKey(s.mungeKey, w.StageMungeKey)
	}
	return err
}

// untilChanged returns a context that ends when one of the files changes.
func untilChanged(ctx context.Context, s *snapshot) (context.Context, context.CancelFunc) {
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
				if s.stale() {
					return
				}
			}
		}
	}()
	return ctx, cancel
}

// waitForDaemons waits for everything on the network. The controller comes last,
// so that its answer is the newest. config is nil if there is none.
func (w *waiter) waitForDaemons(ctx context.Context, config *conf.Config) error {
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

	controllers, port := slices.Clone(w.Controllers), slurm.ControllerPort
	if config != nil {
		port = config.ControllerPort
		if len(controllers) == 0 {
			controllers = slices.Clone(config.Controllers)
		}
	}
	for i := range controllers {
		controllers[i] = controllers[i].WithDefaultPort(port)
	}
	prober := w.prober(api.Controller, config)
	if len(controllers) == 0 {
		prober.Report(api.Reason{Cause: api.Missing, Message: "no SlurmctldHost was found in the mounted files; set the annotation slurm.controller"})
	}
	serving, err := prober.WaitForController(ctx, controllers)
	if err == nil {
		w.log.Printf("the controller %s is serving", serving)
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
	return probe.Prober{Resolver: net.DefaultResolver, Family: family, Report: func(reason api.Reason) { w.log.Waiting(subject, reason) }}
}

// warn logs the warnings that the last snapshot did not have.
func (w *waiter) warn(warnings []string) {
	for _, warning := range warnings {
		if !slices.Contains(w.warned, warning) {
			w.log.Print("warning: ", warning)
		}
	}
	w.warned = warnings
}
