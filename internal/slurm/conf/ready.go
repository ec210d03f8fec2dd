package conf

import (
	"strings"

	"github.com/slurmgate/slurmgate/internal/text"
)

// IsReady reports whether the content of a file "ready", by which whoever
// writes slurm.conf can hold its readers back, says true.
func IsReady(content []byte) bool {
	return strings.EqualFold(strings.TrimSpace(text.Decode(content)), "true")
}
