// Package agent is what runs in a Slurm Pod besides the gate. It keeps a
// worker's record in Slurm true, and drains the worker before its Pod ends.
//
// Its commands run in several containers of a Pod, and share a directory.
package agent

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// lastWordsTimeout bounds what is told to Slurm as the Pod ends.
const lastWordsTimeout = 10 * time.Second

// Options are the flags of the agent's commands.
type Options struct {
	Name, StateDir string
	// Timeout limits Clear and Drain. Zero is no limit.
	Timeout time.Duration
}

// Agent manages the record of one node.
type Agent struct {
	Options
	log   *progress.Log
	slurm scontrol.Cluster
	// pod is zero in a Pod that release d63aed7 injected.
	pod   slurm.Owner
	podIP string
	// started is a time after the Pod's start and before its slurmd's, by their clock.
	started time.Time
	state   stateDir
	proc    procFS
	// ownsSlurmd is set if slurmd is this process's child, so that neither outlives the other.
	ownsSlurmd bool
	// settings are zero until the controller has answered.
	settings scontrol.Settings
}

// New returns the agent of this Pod.
func New(o Options, logger *log.Logger) (*Agent, error) {
	// The gate copies this program each time the Pod starts.
	program, err := os.Stat("/proc/self/exe")
	if err != nil {
		return nil, err
	}
	// Anybody may write to an emptyDir or lock it, and the Slurm container's is within reach of jobs. Only root has jobs of other users, and may change that.
	_ = os.Chmod(o.StateDir, 0o700) //nolint:gosec // It is a directory.
	return &Agent{
		Options: o, log: &progress.Log{Logger: logger}, slurm: scontrol.Local,
		pod: slurm.Owner{
			Namespace: os.Getenv(api.NamespaceVariable), Pod: os.Getenv(api.PodVariable), UID: os.Getenv(api.UIDVariable), Machine: os.Getenv(api.MachineVariable),
		},
		podIP: os.Getenv(api.IPVariable), started: program.ModTime().Truncate(time.Second), state: stateDir(o.StateDir), proc: "/proc",
	}, nil
}

// show returns the node's record. It also reads the controller's settings, once.
func (a *Agent) show(ctx context.Context) (record slurm.Node, err error) {
	if a.settings.SlurmdPort == 0 {
		if a.settings, err = a.slurm.Settings(ctx); err != nil {
			return record, err
		}
	}
	return a.slurm.Node(ctx, a.Name)
}
