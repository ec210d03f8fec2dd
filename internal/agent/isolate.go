package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/slurmgate/slurmgate/internal/agent/cgroup"
	"github.com/slurmgate/slurmgate/internal/agent/guard"
	"github.com/slurmgate/slurmgate/internal/agent/launch"
	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/devices"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// container is what isolating jobs needs of the kernel.
type container struct {
	// cgroup is empty on a Node without cgroup v2.
	cgroup cgroup.Dir
	// delegate and mayFilterDevices are those of package cgroup.
	delegate         func(slice, node string) error
	mayFilterDevices func() error
	hasGPUs          func() bool
}

func localContainer() container {
	own, _ := cgroup.Own() // Without it, Slurm is left to itself.
	return container{
		cgroup: own, mayFilterDevices: cgroup.MayFilterDevices, hasGPUs: func() bool { return len(devices.Root("/").GPUs()) > 0 },
		delegate: func(slice, node string) error {
			if os.Getpid() != 1 {
				return errors.New("slurmgate's agent is not the container's process 1, so jobs would run outside the container's limits (give the container a command, and use neither hostPID nor shareProcessNamespace)")
			}
			return own.Delegate(slice, node)
		},
	}
}

// isolate prepares the container for what a slurmd's configuration asks, and returns what its jobs get.
func (a *Agent) isolate(slurmd process.Command) api.Isolation {
	variables := variablesOf(slurmd.Env)
	path := launch.FindConfig(slurmdOptions(slurmd.Args), variables[confVariable], slurmd.Dir)
	wanted := conf.Confinement{Slice: "system.slice"}
	if path != "" {
		wanted = conf.ReadConfinement(path, conf.OpenFile)
	}
	i := api.Isolation{
		Guard: a.container.cgroup != "", Unread: path == "", Cores: wanted.Cores && variables[api.PinVariable] != "",
		Processes: wanted.Processes, Memory: wanted.Memory, Devices: wanted.Devices,
	}
	if a.container.cgroup == "" || !wanted.NeedsV2() {
		return i
	}
	// A configuration that is not known may well do without cgroups, and an entrypoint may have prepared them by itself.
	if err := a.container.delegate(wanted.Slice, a.nodeName()); err != nil && !i.Unread && !a.attached {
		i.Problem = fmt.Sprintf("the configuration has slurmd use cgroups, but %v; %s", err, api.WaysToCgroups)
	} else if wanted.Devices && a.container.hasGPUs() && a.container.mayFilterDevices() != nil {
		// Slurm 24.11 would run the jobs all the same, and later releases would fail each one.
		i.Problem = "cgroup.conf has ConstrainDevices=yes, but the container may not load a device filter, so a job could open every GPU; " +
			"add the capabilities BPF and NET_ADMIN, and leave hostUsers on; or remove that line"
	}
	if i.Problem != "" {
		i.Devices = false
	}
	return i
}

// slurmdOptions are those of slurmd itself, of run-slurmd, or of the slurmd in a shell's script.
func slurmdOptions(command []string) map[string]string {
	args, found := slurm.Slurmd.Arguments(command)
	if !found && len(command) > 0 && strings.HasPrefix(filepath.Base(command[0]), slurm.Slurmd.Program) {
		// Debian's slurmd is called slurmd-wlm after a reconfigure.
		args = command[1:]
	}
	return slurm.Slurmd.Options(args)
}

// noteIsolation tells the log and slurmgate doctor.
func (a *Agent) noteIsolation(i api.Isolation) {
	encoded, _ := json.Marshal(i) // It has only strings and switches.
	if last, _ := a.state.read(isolationFile); last == string(encoded) {
		return
	}
	if err := a.state.write(isolationFile, string(encoded)); err != nil {
		a.log.Print(err)
	}
	if i.Problem != "" {
		a.log.Print("warning: ", i.Problem)
	} else {
		a.log.Print("jobs get ", i)
	}
}

// awaitIsolation returns once the container can give jobs what the configuration asks for. An edit may end the wait.
func (a *Agent) awaitIsolation(ctx context.Context, slurmd process.Command) error {
	for ; ctx.Err() == nil; progress.Pause(ctx, editInterval) {
		i := a.isolate(slurmd)
		if i.Problem == "" {
			return nil
		}
		a.noteIsolation(i)
		a.report(api.Cgroups, api.NotAllowed, i.Problem)
	}
	return ctx.Err()
}

// Isolation returns the api.Isolation of the Pod's jobs, as JSON.
func (d StateDir) Isolation() (string, error) {
	content, found := d.read(isolationFile)
	if !found {
		return "", errors.New("slurmd has not started yet")
	}
	return content, nil
}

// jobsNice only matters inside the container, whose share of the Node stays the same.
const jobsNice = 19

// favourGuard has slurmd, and so all jobs, yield to the agent. A job of many processes would otherwise starve the guard,
// and the agent may not raise its own priority.
func (a *Agent) favourGuard() {
	if start := a.slurmd.start; a.container.cgroup != "" {
		a.slurmd.start = func(command process.Command) (*process.Child, error) {
			child, err := start(command)
			if err == nil {
				_ = syscall.Setpriority(syscall.PRIO_PGRP, child.PID, jobsNice) // It may have ended already.
			}
			return child, err
		}
	}
}

// guardMemory returns when ctx ends.
func (a *Agent) guardMemory(ctx context.Context) {
	if lost, _ := a.state.read(jobsFile); lost != "" {
		a.log.Print(api.LostJobs, lost)
		a.state.mark(jobsFile, false)
	}
	if a.container.cgroup == "" {
		return
	}
	request, _ := strconv.ParseInt(os.Getenv(api.MemoryVariable), 10, 64) // Zero is none.
	g := &guard.Guard{
		Cgroup: a.container.cgroup, Proc: a.proc, Slurm: jobsOnNode{a}, Log: a.log.Logger, Reserve: a.MemoryReserve, Request: request, StepProgram: stepProgram(),
		// The injected volumes have keys and sockets, which no job has written.
		Mounts: slices.DeleteFunc(a.proc.MemoryMounts(), func(dir string) bool { return strings.HasPrefix(dir, "/slurmgate/") || strings.HasPrefix(dir, "/run/") }),
		OnJobs: func(ids []string) { _ = a.state.write(jobsFile, strings.Join(ids, ", ")) }, // It only serves an explanation.
	}
	g.Run(ctx)
}

// stepProgram returns where slurmd finds slurmstepd, which is beside itself.
func stepProgram() string {
	slurmd, _ := exec.LookPath(slurm.Slurmd.Program) // The guard says what it cannot watch.
	return filepath.Join(filepath.Dir(slurmd), process.StepDaemon)
}

// jobsOnNode is the guard's guard.Slurm.
type jobsOnNode struct{ *Agent }

func (j jobsOnNode) MemoryOf(ctx context.Context, job string) (int64, error) {
	return j.slurm.MemoryOf(ctx, job, j.nodeName())
}

func (j jobsOnNode) Cancel(ctx context.Context, job, reason string) error {
	return j.slurm.Cancel(ctx, job, reason)
}

// nodeName is for the goroutines beside the one that keeps the record.
func (a *Agent) nodeName() string {
	a.nameLock.Lock()
	defer a.nameLock.Unlock()
	return a.name
}
