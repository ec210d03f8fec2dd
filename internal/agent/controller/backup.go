package controller

import (
	"context"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/heartbeat"
	"github.com/slurmgate/slurmgate/internal/slurm/sack"
	"github.com/slurmgate/slurmgate/internal/slurm/upgrade"
)

// supervise runs one of several controllers. again is set if it has stopped a standby, for that to start anew.
func (a *Agent) supervise(ctx context.Context, command process.Command, config *conf.Config) (again bool, err error) {
	own := slices.Index(config.Hosts, a.Hostname)
	s := standby{own: own, config: config, loaded: a.inputs()}
	served := a.takeBack(ctx, config, own)
	child, err := process.Start(command)
	if err != nil {
		return false, err
	}
	for {
		select {
		case <-child.Ended:
			if child.Err != nil || own < 1 || ctx.Err() != nil {
				return false, child.Err
			}
			a.Log.Print("slurmctld was told to stop; it starts again once another controller is active")
			awaitOther(ctx, config, own)
			return true, nil
		case <-ctx.Done():
			a.handOver(context.WithoutCancel(ctx), config, own)
			return false, stop(child)
		case <-time.After(interval):
		}
		stored, _ := upgrade.OfState(config.StateDir) // Zero is no news.
		beat := heartbeat.Read(config.StateDir)
		if beat.Controller == own && !beat.At.IsZero() {
			served()
		}
		switch s.next(a.inputs(), beat, stored > a.release && !a.Force) {
		case restart:
			a.Log.Print("starting the standby again, so that it has the active controller's keys, configuration and release")
			_ = stop(child) // It was asked to end.
			return true, nil
		case reconfigure:
			a.Log.Print("this controller has taken over with older files; reconfiguring it")
			_ = syscall.Kill(child.PID, syscall.SIGHUP) // If it has ended, the next turn says so.
		case nothing:
		}
	}
}

// stop signals the whole group, because a shell does not pass SIGTERM on.
func stop(child *process.Child) error {
	_ = syscall.Kill(-child.PID, syscall.SIGTERM) // It may have ended just now.
	<-child.Ended
	return child.Err
}

// inputs are what slurmctld reads only as it starts, or at a reconfigure. A standby is told of no reconfigure.
type inputs struct {
	// files is where slurm.conf leads. The kubelet writes each edit into a new directory.
	files string
	keys  sack.Keys
}

func (a *Agent) inputs() inputs {
	files, _ := filepath.EvalSymlinks(a.path) // It is empty for a moment, at worst.
	keys, _ := sack.LocalKeys()               // There are none under munge, or if the file is broken.
	return inputs{files, keys}
}

type remedy int

const (
	nothing remedy = iota
	restart
	reconfigure
)

// standby decides when a controller must read its inputs again.
type standby struct {
	own    int
	config *conf.Config
	loaded inputs
	// edited is the files that a standby has yet to load, and editedAt is when it saw them.
	edited   string
	editedAt time.Time
}

// survival is for how long the active controller must have lived with an edit. One that it dies of must not end the standby too.
const survival = 5 * time.Second

func (s *standby) next(now inputs, beat heartbeat.Beat, outdated bool) remedy {
	active, found := beat.Active(s.config.ControllerTimeout)
	switch {
	case !found:
		// A standby that starts again would begin to count SlurmctldTimeout anew.
		return nothing
	case active == s.own && s.edited != "":
		s.loaded, s.edited = now, ""
		return reconfigure
	case active == s.own || s.own == 0:
		s.loaded = now
		return nothing
	case outdated, len(now.keys) > 0 && !now.keys.Equal(s.loaded.keys):
		return restart
	case now.files == s.loaded.files || now.files == "":
		return nothing
	case now.files != s.edited:
		s.edited, s.editedAt = now.files, time.Now()
	case beat.At.Sub(s.editedAt) > survival:
		return restart
	}
	return nothing
}
