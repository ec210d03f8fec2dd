package featuresource

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/featuresource/internal/detect"
	"github.com/slurmgate/slurmgate/featuresource/internal/featurefile"
)

// watch keeps the feature file current until ctx ends. It leaves the file
// behind, so that a restart does not take the labels away; the expiry time
// takes them if no successor comes.
func watch(ctx context.Context, o options, log *slog.Logger) error {
	monitor := newMonitor(max(10*o.interval, time.Minute))
	stop, err := monitor.serve(log, o.metricsAddress, o.healthAddress)
	if err != nil {
		return err
	}
	defer stop()

	prober := newProber(o.root, o.expiry, detect.All)
	file := featurefile.File{Dir: o.dir, Lifetime: o.expiry}
	ticker := time.NewTicker(o.interval)
	defer ticker.Stop()
	for last := (report{}); ; {
		o.gpuTable.Poll()
		var tableErr error
		o.Catalog, tableErr = o.gpuTable.Current()
		current := prober.probe(o.Options, time.Now())
		if tableErr != nil {
			current.errors = append(current.errors, tableErr.Error()+"; keeping the last good table")
		}
		warnOfErrors(log, current, last)
		lines := current.lines()
		if err := file.Update(lines, time.Now()); err != nil {
			return err
		}
		if lines != last.lines() {
			log.Info("published", "features", strings.Fields(lines))
		}
		monitor.record(current)
		last = current
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

// warnOfErrors logs the errors that the probe before did not have.
func warnOfErrors(log *slog.Logger, current, last report) {
	for _, message := range current.errors {
		if !slices.Contains(last.errors, message) {
			log.Warn("cannot read", "error", message)
		}
	}
}
