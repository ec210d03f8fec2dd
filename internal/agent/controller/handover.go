package controller

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/heartbeat"
	"github.com/slurmgate/slurmgate/internal/slurm/upgrade"
)

const (
	// handoverTimeout leaves most of a Pod's default grace period for slurmctld to save its state.
	handoverTimeout  = 10 * time.Second
	handoverInterval = 100 * time.Millisecond
	// takingBackFile is in StateSaveLocation from when the primary stops a backup until it serves.
	takingBackFile = "slurmgate-taking-back"
)

// handOver has a backup take over now, and not after SlurmctldTimeout. The backup tells this slurmctld to end.
func (a *Agent) handOver(ctx context.Context, config *conf.Config, own int) {
	if beat := heartbeat.Read(config.StateDir); own < 0 || beat.Controller != own {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, handoverTimeout)
	defer cancel()
	for next := own + 1; next < len(config.Hosts); next++ {
		_, err := a.Slurm(ctx, "scontrol", "takeover", strconv.Itoa(next))
		if err == nil {
			// This Pod's successor must find the backup active, and not on its way there.
			awaitOther(ctx, config, own)
			a.Log.Print("handed over to ", config.Hosts[next])
			return
		}
		a.Log.Printf("cannot hand over to %s: %v", config.Hosts[next], err)
	}
}

// awaitOther returns once another controller has written the heartbeat, or after handoverTimeout.
func awaitOther(ctx context.Context, config *conf.Config, own int) {
	ctx, cancel := context.WithTimeout(ctx, handoverTimeout)
	defer cancel()
	for ; ctx.Err() == nil; progress.Pause(ctx, handoverInterval) {
		if beat := heartbeat.Read(config.StateDir); !beat.At.IsZero() && beat.Controller != own {
			return
		}
	}
}

// takeBack stops an active backup before the primary starts. Call the result once the primary serves.
//
// Since 24.11, a backup that the primary's slurmctld tells to stand by waits for that very request to end.
// No controller serves until it gives up after 29 s, and the primary then reads the state while the backup is saving it.
func (a *Agent) takeBack(ctx context.Context, config *conf.Config, own int) (served func()) {
	if own != 0 || a.release < upgrade.In("24.11") {
		return func() {}
	}
	mark := filepath.Join(config.StateDir, takingBackFile)
	served = sync.OnceFunc(func() { _ = os.Remove(mark) }) // There may be none.
	active, found := heartbeat.Read(config.StateDir).Active(config.ControllerTimeout)
	// A primary that fails at each start must not stop the backup each time.
	if !found || active == own || active >= len(config.Hosts) || os.Mkdir(mark, 0o700) != nil {
		return served
	}
	ctx, cancel := context.WithTimeout(ctx, handoverTimeout)
	defer cancel()
	if err := a.Sign(); err != nil {
		a.Log.Printf("cannot stop %s: %v", config.Hosts[active], err)
		return served
	}
	a.Log.Printf("stopping %s, to take control back", config.Hosts[active])
	// It tells the backups, and then fails because the primary is not up.
	_, _ = a.Slurm(ctx, "scontrol", "shutdown", "slurmctld")
	for ; ctx.Err() == nil; progress.Pause(ctx, handoverInterval) {
		if all, err := a.Slurm.Controllers(ctx); err != nil || len(all) <= active || !all[active].Up {
			break
		}
	}
	return served
}
