package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent/launch"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

const (
	// editInterval is how often the configuration's files are looked at.
	editInterval = time.Second
	// clockSkew is how far this Node's clock may be behind that of the worker controller.
	clockSkew = 500 * time.Millisecond
)

// delivery is a version of the configuration in this Pod.
type delivery struct {
	version string
	// arrived is when slurmd could first have read all of its files.
	arrived   time.Time
	signalled bool
}

// followEdits keeps run-slurmd's directory and the jobs' isolation current, and has slurmd read an edit that came too late for the
// cluster's one reconfigure. It returns when ctx ends.
func (a *Agent) followEdits(ctx context.Context) {
	var last delivery
	for problem, isolated := "", ""; ctx.Err() == nil; progress.Pause(ctx, editInterval) {
		slurmd := a.slurmd.look()
		if len(slurmd.Args) == 0 {
			continue
		}
		slurmConf := launch.FindConfig(slurm.Slurmd.Options(slurmd.Args), variablesOf(slurmd.Env)[confVariable], slurmd.Dir)
		// The kubelet writes each edit into a new directory.
		target, _ := filepath.EvalSymlinks(slurmConf)
		if now := fmt.Sprint(target, slurmd.pid, len(slurmd.Env)); now != isolated && slurmd.pid != 0 {
			a.noteIsolation(a.isolate(slurmd.Command))
			isolated = now
		}
		if err := a.followEdit(&last, slurmd, slurmConf); err == nil {
			problem = ""
		} else if err.Error() != problem {
			problem = err.Error()
			a.log.Print("warning: slurmd may miss an edit of the configuration: ", problem)
		}
	}
}

func (a *Agent) followEdit(last *delivery, slurmd slurmdProcess, slurmConf string) error {
	if slurmConf == "" {
		return nil
	}
	// The version is read first, so that the directory is at least as new.
	current, written, found := versionBeside(slurmConf)
	replaced, err := a.links.Refresh(slurmConf)
	if err != nil || !found {
		return err
	}
	// The kubelet writes all files again when the time of the reconfigure is added, so only the first file time counts.
	if current.Version != last.version {
		*last = delivery{version: current.Version, arrived: written}
		if replaced {
			last.arrived = time.Now()
		}
	}
	wasLate := !current.Reconfigured.IsZero() && last.arrived.Add(clockSkew).After(current.Reconfigured)
	if !wasLate || last.signalled || slurmd.pid == 0 || slurmd.born.After(last.arrived) {
		return nil
	}
	// SIGHUP would end a slurmd that is still starting, or is executing itself again.
	if !a.proc.Catches(slurmd.pid, syscall.SIGHUP) {
		return nil
	}
	// This is all that slurmd does when slurmctld tells it to reconfigure.
	if err := a.slurmd.kill(slurmd.pid, syscall.SIGHUP); err != nil {
		return fmt.Errorf("cannot send it SIGHUP: %w", err)
	}
	last.signalled = true
	a.log.Printf("version %s of the configuration arrived too late for the reconfigure; sent slurmd SIGHUP to read it", last.version)
	return nil
}

// versionBeside returns the version of the files that slurmConf leads to, and when the kubelet wrote them.
// There is none without a worker controller, or in a volume with items.
func versionBeside(slurmConf string) (version api.ConfigVersion, written time.Time, found bool) {
	target, err := filepath.EvalSymlinks(slurmConf)
	if err != nil {
		return version, written, false
	}
	file, err := os.Open(filepath.Join(filepath.Dir(target), api.VersionFile))
	if err != nil {
		return version, written, false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || json.NewDecoder(file).Decode(&version) != nil {
		return version, written, false
	}
	return version, info.ModTime(), version.Version != ""
}
