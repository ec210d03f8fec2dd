package agent

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// Login drains a login Pod.
type Login struct {
	Options
	Proc  process.Table
	Slurm scontrol.Cluster
	Log   *progress.Log
	// Root is where the container's files are.
	Root string
}

// loginInterval is how often Slurm is asked whether the allocations still exist.
const loginInterval = 30 * time.Second

// nologinFiles make sshd refuse all users but root, and show them the content. It reads the first by itself, and both through PAM.
var nologinFiles = []string{"etc/nologin", "run/nologin"}

// Run is process 1 of the login container. The Pod's other containers stay for as long as it runs.
func (l Login) Run(ctx context.Context, command process.Command) error {
	state := StateDir(l.StateDir)
	if err := state.Reset(); err != nil {
		return err
	}
	if pin, err := state.pin(); err == nil {
		defer pin.Close()
	}
	return process.Init(ctx, command, l.Grace)
}

// Drain is the preStop hook. It keeps new users out, and returns once no srun or salloc is left, or the time is up.
func (l Login) Drain(ctx context.Context) {
	state := StateDir(l.StateDir)
	_, _ = state.beginStop() // It only keeps the other containers.
	if pin, err := state.pin(); err == nil {
		defer pin.Close()
	}
	hostname, _ := os.Hostname() // It is only for the message.
	if len(l.clients(nil)) == 0 {
		l.tell(fmt.Sprintf("The login node %s is shutting down now. Batch jobs go on.", hostname))
		return
	}
	notice := fmt.Sprintf("The login node %s is shutting down. It takes no new logins, and stops when its last srun or salloc has ended. Batch jobs go on.", hostname)
	for _, file := range nologinFiles {
		path := filepath.Join(l.Root, file)
		if os.WriteFile(path, []byte(notice+"\n"), 0o644) == nil { //nolint:gosec // Users read it.
			// The kubelet also runs this hook to restart only the container, and the directory may be a volume.
			defer os.Remove(path)
		}
	}
	l.tell(notice)

	ctx, cancel := context.WithTimeout(ctx, l.DrainTimeout)
	defer cancel()
	var revoked []int
	for asked, answered := time.Now(), time.Now(); ctx.Err() == nil; progress.Pause(ctx, 5*stepInterval) {
		clients := l.clients(revoked)
		if len(clients) == 0 {
			return
		}
		l.Log.Waiting(api.Clients, api.Reason{Cause: api.Pending, Message: describeClients(clients)})
		if time.Since(asked) < loginInterval {
			continue
		}
		asked = time.Now()
		if ended, err := l.revoked(ctx, clients); err == nil {
			revoked, answered = append(revoked, ended...), time.Now()
		} else if time.Since(answered) > resultPatience {
			// The cluster may be gone for good, as when its namespace is deleted.
			l.Log.Printf("giving up the drain, since Slurm does not answer: %v", err)
			return
		}
	}
	l.Log.Printf("slurm.drain-timeout of %v is over", l.DrainTimeout)
}

// clients returns the processes whose end would end a job.
func (l Login) clients(revoked []int) []process.Process {
	all := l.Proc.All()
	isClient := func(p process.Process) bool { return p.Name == "srun" || p.Name == "salloc" }
	return slices.DeleteFunc(slices.Clone(all), func(p process.Process) bool {
		// Each srun has a helper of the same name.
		isHelper := isClient(p) && slices.ContainsFunc(all, func(parent process.Process) bool { return parent.PID == p.Parent && parent.Name == "srun" })
		return !isClient(p) || isHelper || slices.Contains(revoked, p.PID) || !l.Proc.IsOwn(p.PID)
	})
}

func describeClients(clients []process.Process) string {
	const most = 20
	var names []string
	for _, p := range clients[:min(len(clients), most)] {
		names = append(names, fmt.Sprintf("%s of user %d (process %d)", p.Name, p.User.UID, p.PID))
	}
	return strings.Join(names, ", ")
}

// revoked returns the sallocs whose job has ended. Each keeps its shell open until the user leaves it.
func (l Login) revoked(ctx context.Context, clients []process.Process) (pids []int, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if err := l.Slurm.Answers(ctx); err != nil {
		return nil, err
	}
	for _, shell := range l.Proc.All() {
		if !slices.ContainsFunc(clients, func(p process.Process) bool { return p.PID == shell.Parent && p.Name == "salloc" }) {
			continue
		}
		var job string
		shell.User.Do(func() { job = l.Proc.Variable(shell.PID, "SLURM_JOB_ID") })
		if job != "" && l.Slurm.HasEnded(ctx, job) {
			pids = append(pids, shell.Parent)
		}
	}
	return pids, nil
}

// tell writes to every terminal, as wall does.
func (l Login) tell(notice string) {
	terminals, _ := filepath.Glob(filepath.Join(l.Root, "dev/pts/[0-9]*")) // The pattern is valid.
	for _, terminal := range terminals {
		if file, err := os.OpenFile(terminal, os.O_WRONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0); err == nil { //nolint:gosec // It is a terminal.
			fmt.Fprintf(file, "\r\n\a%s\r\n", notice)
			_ = file.Close() // The user may have left.
		}
	}
}
