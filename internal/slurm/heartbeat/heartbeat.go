// Package heartbeat tells which of a cluster's controllers is active. That one keeps writing a file into the StateSaveLocation that they share.
package heartbeat

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"time"
)

// Beat is the file's content.
type Beat struct {
	// At is zero if no controller has been active, if there is only one, and for a moment while the file is replaced.
	At time.Time
	// Controller is the position of the writer's SlurmctldHost. The primary's is zero.
	Controller int
}

// Read returns the last beat in a StateSaveLocation.
func Read(dir string) Beat {
	content, _ := os.ReadFile(filepath.Join(dir, "heartbeat")) //nolint:gosec // slurm.conf names the directory.
	if len(content) < 16 {
		return Beat{}
	}
	return Beat{time.Unix(int64(binary.BigEndian.Uint64(content)), 0), int(binary.BigEndian.Uint64(content[8:]))} //nolint:gosec // Slurm writes small numbers.
}

// Active returns the controller that is active, if one is. timeout is SlurmctldTimeout.
func (b Beat) Active(timeout time.Duration) (controller int, found bool) {
	return b.Controller, !b.At.IsZero() && time.Since(b.At) < timeout
}
