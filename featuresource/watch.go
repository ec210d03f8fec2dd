package featuresource

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/featuresource/internal/featurefile"
)

// watch keeps the feature file current until ctx ends. It leaves the file
// behind, so that a restart does not take the labels away; the expiry time
// takes them if no successor comes.
func watch(ctx context.Context, o options, log *slog.Logger) error {
	file := featurefile.File{Dir: o.dir, Lifetime: o.expiry}
	ticker := time.NewTicker(o.interval)
	defer ticker.Stop()
	var lastLines, lastFault string
	for {
		features, err := detectAll(o.root, o.Options)
		if err == nil {
			lastFault = ""
		} else if err.Error() != lastFault {
			lastFault = err.Error()
			log.Warn("cannot read everything", "error", err)
		}
		lines := format(features)
		if err := file.Update(lines, time.Now()); err != nil {
			return err
		}
		if lines != lastLines {
			lastLines = lines
			log.Info("published", "features", strings.Fields(lines))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}
