package agent

import (
	"context"
	"errors"
	"fmt"
)

// Manage is the command manage-node. It does the work of Clear and Keep around slurmd, in the Slurm
// container: the kubelet takes a second for each container. runSlurmd must stop slurmd once its context ends.
func (a *Agent) Manage(ctx context.Context, runSlurmd func(context.Context) error) error {
	a.ownsSlurmd = true
	err := a.clearOnce(ctx)
	// A Pod that ends before slurmd has started may have a hold to pass on, so Keep runs in any case.
	keeping, stop := context.WithCancel(ctx)
	defer stop()
	if err != nil {
		stop()
		return errors.Join(err, a.Keep(keeping))
	}
	kept := make(chan error, 1)
	go func() { kept <- a.Keep(keeping) }()
	err = runSlurmd(ctx)
	stop()
	if err := <-kept; err != nil {
		a.log.Print(err) // How slurmd has ended matters more.
	}
	return err
}

// clearOnce clears for each start of the Pod, as an init container would. A slurmd that is only restarted keeps its record.
func (a *Agent) clearOnce(ctx context.Context) error {
	start := fmt.Sprint(a.started.Unix(), " ", a.podIP)
	if cleared, _ := a.state.read(clearedFile); cleared == start {
		return nil
	}
	if err := a.Clear(ctx); err != nil {
		return err
	}
	return a.state.write(clearedFile, start)
}
