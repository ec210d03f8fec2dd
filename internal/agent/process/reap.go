package process

import (
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
)

// reaper waits for the ended processes that this one has inherited, such as each slurmstepd.
type reaper struct {
	once sync.Once
	mu   sync.Mutex
	// started are the children that package exec waits for.
	started map[int]bool
}

var children = reaper{started: map[int]bool{}}

func (r *reaper) start(command *exec.Cmd) error {
	r.once.Do(func() {
		ended := make(chan os.Signal, 1)
		signal.Notify(ended, syscall.SIGCHLD)
		go func() {
			for range ended {
				r.collect()
			}
		}()
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	err := command.Start()
	if err == nil {
		r.started[command.Process.Pid] = true
	}
	return err
}

func (r *reaper) forget(pid int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.started, pid)
}

// collect leaves this program's own process group alone. That has scontrol and squeue, which package exec waits for too.
func (r *reaper) collect() {
	r.mu.Lock()
	defer r.mu.Unlock()
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if group, err := syscall.Getpgid(pid); err == nil && !r.started[pid] && group != syscall.Getpgrp() {
			_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil) // Most are not children, or still run.
		}
	}
}
