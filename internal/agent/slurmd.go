package agent

import (
	"errors"
	"log"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent/launch"
	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

const (
	// registrationTime is how long a slurmd may take to register. It doubles with each slurmd that Slurm refuses, up to longestPause.
	registrationTime = 10 * time.Second
	// exitTime is how long slurmd may take to end after SIGTERM, and a script to notice that.
	exitTime = 3 * time.Second
)

// slurmdProcess is the last slurmd that was seen in the container.
type slurmdProcess struct {
	process.Command
	// pid is zero while no slurmd runs.
	pid int
	// since is a time before its start. It is zero until a slurmd has been seen.
	since time.Time
	// born is the latest known time before its start. since has whole seconds, as Slurm does, and moves when slurmd must register again.
	born time.Time
	// served is set once the agent has had nothing more to do for it.
	served bool
	// refused counts the slurmds before it that were made to register again, and did not serve.
	refused int
}

func (p slurmdProcess) isLate() bool {
	return !p.since.IsZero() && time.Since(p.since) > min(registrationTime<<min(p.refused, 8), longestPause)
}

// supervisor finds the container's slurmd, whatever has started it, and starts it again.
type supervisor struct {
	proc process.Table
	log  *log.Logger
	// start and kill are process.Start and syscall.Kill.
	start func(process.Command) (*process.Child, error)
	kill  func(pid int, signal syscall.Signal) error
	// changed has a value when slurmd or a device has come or gone.
	changed chan struct{}

	mu   sync.Mutex
	last slurmdProcess
	// absent is a time at which the present slurmd had not started.
	absent time.Time
	// supervising is set while run runs.
	supervising bool
	// wanted are the arguments for the next slurmd, if the agent has stopped the last one to have it register again.
	wanted []string
}

func newSupervisor(proc process.Table, logger *log.Logger, absent time.Time) *supervisor {
	return &supervisor{proc: proc, log: logger, start: process.Start, kill: syscall.Kill, changed: make(chan struct{}, 1), absent: absent}
}

// reconfigureVariable matches what a slurmd passes to itself as it executes itself again.
var reconfigureVariable = regexp.MustCompile(`^(SLURMD_RECONF|SLURMD_BOOT_TIME=|SACK_RECONF)`)

// look returns the slurmd that runs now, or else the last one.
func (s *supervisor) look() slurmdProcess {
	s.mu.Lock()
	defer s.mu.Unlock()
	before, now := s.last.pid, time.Now()
	if before != 0 && s.proc.Runs(before) {
		// A process that is still being executed shows no environment.
		if s.absent = now; len(s.last.Env) == 0 {
			s.last.Env = s.proc.Command(before).Env
		}
		return s.last
	}
	s.last.pid = 0
	for _, pid := range s.proc.Find(slurm.Slurmd.Program) {
		if command := s.proc.Command(pid); isDaemon(command.Args) {
			command.Env = slices.DeleteFunc(command.Env, reconfigureVariable.MatchString)
			s.last = slurmdProcess{Command: command, pid: pid, since: s.absent.Truncate(time.Second), born: s.absent, refused: s.last.refused}
			break
		}
	}
	if s.absent = now; s.last.pid != before {
		s.announce()
	}
	return s.last
}

// adopt is for a slurmd that the agent has started itself. For a moment, /proc does not show that one as slurmd.
func (s *supervisor) adopt(command process.Command, pid int, started time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = slurmdProcess{Command: command, pid: pid, since: started.Truncate(time.Second), born: started, refused: s.last.refused}
	s.announce()
}

func (s *supervisor) announce() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// isDaemon tells slurmd from a call such as slurmd -C, which prints something and ends.
func isDaemon(args []string) bool {
	options := slurm.Slurmd.Options(args)
	return len(args) > 0 && !slices.ContainsFunc([]string{"-C", "-G", "-V", "-h", "--version"}, func(option string) bool {
		_, given := options[option]
		return given
	})
}

// noteServed is for the slurmd of a time, which may have ended meanwhile.
func (s *supervisor) noteServed(since time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last.since.Equal(since) {
		s.last.served, s.last.refused = true, 0
	}
}

// register has slurmd make its record again, from these arguments. It does that only as it starts. version is that of Slurm.
func (s *supervisor) register(args []string, drained bool, version string) error {
	slurmd := s.look()
	if slurmd.pid == 0 {
		return errors.New("slurmd is not running")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last.since, s.last.served, s.last.refused = time.Now().Truncate(time.Second), false, slurmd.refused+1
	switch {
	case s.supervising && slurmd.Path != "":
		if s.wanted = args; drained {
			s.wanted = launch.Drained(args, string(lifecycle.PodReplaced))
		}
	case version >= "23.11":
		// slurmd then executes itself again.
		return s.kill(slurmd.pid, syscall.SIGHUP)
	}
	// If the agent cannot start slurmd again, its container ends, and the kubelet does.
	return s.kill(slurmd.pid, syscall.SIGTERM)
}

// takeWanted returns the arguments that register has left, once.
func (s *supervisor) takeWanted() (args []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	args, s.wanted = s.wanted, nil
	return args
}

func (s *supervisor) setSupervising(on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.supervising = on
}
