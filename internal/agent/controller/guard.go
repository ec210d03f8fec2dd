package controller

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/heartbeat"
	"github.com/slurmgate/slurmgate/internal/slurm/upgrade"
)

const (
	interval   = time.Second
	askTimeout = 10 * time.Second
	// copyPrefix begins the name of a copy of the state, which lies in StateSaveLocation itself. The release that wrote it follows.
	copyPrefix = "slurmgate-state-of-"
)

// awaitTurn returns once this release may start, and the state is copied aside if the release will convert it.
func (a *Agent) awaitTurn(ctx context.Context) (*conf.Config, error) {
	for waited := false; ctx.Err() == nil; progress.Pause(ctx, interval) {
		config := a.readConfig()
		stored, err := upgrade.OfState(config.StateDir)
		if err != nil {
			a.Log.Print("warning: nothing guards an upgrade: ", err)
			return config, nil
		}
		var reason api.Reason
		if !a.Force {
			reason = a.objection(ctx, config, stored)
		}
		if reason == (api.Reason{}) && stored != 0 && stored != a.release {
			reason = a.copyState(ctx, config.StateDir, stored)
		}
		if reason == (api.Reason{}) {
			if waited {
				a.Log.Print(api.UpgradeAllowed)
			}
			return config, nil
		}
		a.Log.Waiting(api.Upgrade, reason)
		waited = true
	}
	return nil, ctx.Err()
}

func (a *Agent) objection(ctx context.Context, config *conf.Config, stored upgrade.Release) api.Reason {
	if err := upgrade.Check(a.release, stored, "slurmctld's state"); err != nil {
		return api.Reason{Cause: api.Incompatible, Message: err.Error()}
	}
	own, converts := slices.Index(config.Hosts, a.Hostname), stored != 0 && stored != a.release
	// Controllers of two releases cannot tell each other to stand by, so both would write the state.
	switch active, found := heartbeat.Read(config.StateDir).Active(config.ControllerTimeout); {
	case converts && own > 0:
		return api.Reason{Cause: api.OutOfOrder, Message: fmt.Sprintf("the primary controller has yet to convert the state from Slurm %s to %s; give %s this image too", stored, a.release, config.Hosts[0])}
	case converts && found && active != own && active < len(config.Hosts):
		return api.Reason{Cause: api.OutOfOrder, Message: fmt.Sprintf("the controller %s is active with Slurm %s; give it this image too", config.Hosts[active], stored)}
	case stored == a.release || len(config.Accounting) == 0:
		// An outage of slurmdbd must not keep slurmctld from restarting.
		return api.Reason{}
	}
	return a.askAccounting(ctx, converts)
}

// askAccounting rests on this: slurmdbd answers no command of a later release than its own.
func (a *Agent) askAccounting(ctx context.Context, converts bool) api.Reason {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	signErr := a.Sign()
	_, err := a.Slurm(ctx, "sacctmgr", "--noheader", "show", "clusters", "format=cluster")
	if err == nil {
		return api.Reason{}
	}
	says := func(texts ...string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(err.Error(), text) })
	}
	switch away := ctx.Err() != nil || says("Connection refused", "resolve", "timed out", "No route"); {
	case signErr != nil, errors.Is(err, exec.ErrNotFound), says("Munge encode failed"):
		a.Log.Print("warning: slurmdbd's release is not checked: ", errors.Join(signErr, err))
		return api.Reason{}
	case away && !converts:
		return api.Reason{} // slurmctld waits for slurmdbd by itself, and has nothing to lose.
	case away:
		return api.Reason{Cause: api.Unreachable, Message: fmt.Sprintf("slurmdbd must have Slurm %s first, and does not answer; it may be converting its database", a.release)}
	}
	return api.Reason{Cause: api.OutOfOrder, Message: fmt.Sprintf("slurmdbd must have Slurm %s first, and refuses this Pod's sacctmgr; give slurmdbd this image, and the same key", a.release)}
}

// copyState makes the copy that going back to the old release needs. A start that is cut short leaves no half copy under that name.
func (a *Agent) copyState(ctx context.Context, dir string, stored upgrade.Release) api.Reason {
	target, partial := filepath.Join(dir, copyPrefix+stored.String()), filepath.Join(dir, copyPrefix+"partial")
	entries, err := os.ReadDir(dir)
	args := []string{"-Rp"}
	for _, entry := range entries {
		if name := entry.Name(); !strings.HasPrefix(name, copyPrefix) && name != "lost+found" {
			args = append(args, filepath.Join(dir, name))
		}
	}
	if err = errors.Join(err, os.RemoveAll(partial), os.Mkdir(partial, 0o700)); err == nil {
		_, err = a.Slurm(ctx, "cp", append(args, partial)...)
	}
	if err == nil {
		err = errors.Join(os.RemoveAll(target), os.Rename(partial, target))
	}
	switch {
	case err == nil:
		a.Log.Printf("copied the state of Slurm %s to %s", stored, target)
	case a.Force:
		a.Log.Print("warning: the state is not copied aside: ", errors.Join(err, os.RemoveAll(partial)))
	default:
		return api.Reason{Cause: api.NotCopied, Message: fmt.Sprintf("the state cannot be copied aside (%v); make room on its volume", errors.Join(err, os.RemoveAll(partial)))}
	}
	return api.Reason{}
}
