package agent

import (
	"context"
	"errors"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/progress"
)

// checkTimeout is how long one probe waits. The kubelet then shows its reason in an Event, and runs the next.
const checkTimeout = 5 * time.Second

// report tells the log and the probe what the agent waits for.
func (a *Agent) report(subject api.Subject, cause api.Cause, message string) {
	status := api.Wait{For: subject, Reason: api.Reason{Cause: cause, Message: message}}.String()
	a.log.Waiting(subject, api.Reason{Cause: cause, Message: message})
	a.setStatus(status, status)
}

// reportReady lets the probe pass.
func (a *Agent) reportReady(message string) {
	if message != a.status {
		a.log.Print(message)
	}
	a.setStatus(message, "")
}

func (a *Agent) setStatus(status, content string) {
	if status == a.status {
		return
	}
	if err := a.state.write(statusFile, content); err != nil {
		a.log.Print(err)
		return
	}
	a.status = status
}

// Check is the Slurm container's probe. It passes once the agent has seen slurmd register validly. It does not ask Slurm itself.
func (d StateDir) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	for {
		status, found := d.read(statusFile)
		switch {
		case found && status == "":
			return nil
		case ctx.Err() != nil && found:
			return errors.New(status)
		case ctx.Err() != nil:
			return errors.New("the agent has had no answer from Slurm yet")
		}
		progress.Pause(ctx, fastInterval/5)
	}
}
