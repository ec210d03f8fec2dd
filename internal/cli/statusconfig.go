package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/slurmgate/slurmgate/internal/cli/status"
)

// writeConfigs says which version of each configuration is in effect, and what waits.
func writeConfigs(out io.Writer, configs []status.Config) {
	for _, c := range configs {
		fmt.Fprintln(out, printable(fmt.Sprintf("ConfigMap %s/%s: version %s is in effect, since %s", c.Namespace, c.ConfigMap, c.Version, c.Since.Local().Format(time.RFC3339))))
		if w := c.Waiting; w.Version != "" {
			fmt.Fprintln(out, "  "+printable(fmt.Sprintf("Version %s waits (%s). %s", w.Version, w.Reason, w.Message)))
		}
	}
}
