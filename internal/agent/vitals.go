package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"slices"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent/launch"
	"github.com/slurmgate/slurmgate/internal/devices"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/progress"
)

const vitalsInterval = 500 * time.Millisecond

// vitals is what the Pod remembers of its devices, so that a restart of the container does not hide a loss.
type vitals struct {
	// Watched are the GPUs, and the ports that have been active.
	Watched []devices.Vital
	Lost    lifecycle.Signal
}

func (d StateDir) vitals() (v vitals) {
	content, _ := d.read(vitalsFile)
	_ = json.Unmarshal([]byte(content), &v) // A new Pod has none.
	return v
}

// watchDevices has the worker drained from the loss of a device until it has been back for RecoveryTime. It returns when ctx ends.
func (a *Agent) watchDevices(ctx context.Context) {
	if !a.ChecksDevices {
		return
	}
	// The GPUs that run-slurmd hides would otherwise count as lost. It also reports a failure.
	_ = launch.HideOthersGPUs(a.root, os.Getenv)
	v, found, lastLoss := a.state.vitals(), a.root.Vitals(), time.Now()
	for ; len(found)+len(v.Watched) > 0 && ctx.Err() == nil; progress.Pause(ctx, vitalsInterval) {
		before := v
		for _, each := range found {
			if !slices.Contains(v.Watched, each) && (each.State == "" || a.root.Trouble(each) == "") {
				v.Watched = append(v.Watched, each)
			}
		}
		if lost := a.firstLost(v.Watched); lost != "" {
			v.Lost, lastLoss = lost, time.Now()
		} else if time.Since(lastLoss) >= a.RecoveryTime {
			v.Lost = ""
		}
		if v.Lost == before.Lost && len(v.Watched) == len(before.Watched) {
			continue
		}
		content, _ := json.Marshal(v) // It has only text.
		if err := a.state.write(vitalsFile, string(content)); err != nil {
			v = before // The next round tries again.
		} else if v.Lost != before.Lost {
			a.log.Print("devices: ", cmp.Or(v.Lost, "all are back"))
			a.slurmd.announce()
		}
	}
}

func (a *Agent) firstLost(watched []devices.Vital) lifecycle.Signal {
	for _, each := range watched {
		if trouble := a.root.Trouble(each); trouble != "" {
			return lifecycle.NewSignal(each.Name, "", trouble)
		}
	}
	return ""
}
