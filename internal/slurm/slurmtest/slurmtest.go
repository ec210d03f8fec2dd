// Package slurmtest is a fake Slurm, for states and orders of events that real Slurm is hard to keep in.
// Its rules are those of slurmctld's node_mgr.c, with ReturnToService=0.
package slurmtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// The cluster's settings.
const (
	ClusterName = "test"
	SlurmUser   = "slurm"
	SlurmdPort  = 6818
)

// Job is a job in the queue. Without a State it is running.
type Job struct {
	ID    string
	State slurm.JobState
	Nodes []string
	// Partition may name several, with commas.
	Partition string
	// Required and Excluded are hostlists.
	Required, Excluded string
	// End is zero for a job with no time limit.
	End             time.Time
	Held, NoRequeue bool
	AdminComment    string
	// Script is empty for an interactive job.
	Script string

	// required and excluded are positions in the table of nodes.
	required, excluded []int
}

// Slurm is a cluster. The zero one is empty and ready for use, also by several goroutines.
type Slurm struct {
	mu    sync.Mutex
	nodes map[string]slurm.Node
	// table has the nodes' names by position, and an empty one where a node was deleted.
	table        []string
	reservations []Reservation
	partitions   map[string]slurm.PartitionState
	jobs         []Job
	unreachable  bool
	before       func(command string) error
	changes      []string
	lost         []string
	snapshots    int
	config       configuration
}

// Run is a scontrol.Cluster, whose commands run as root.
func (s *Slurm) Run(ctx context.Context, program string, args ...string) (string, error) {
	if lines := scontrol.InputIn(ctx); program == "scontrol" && len(args) == 1 && len(lines) > 0 {
		return s.script(ctx, lines)
	}
	s.mu.Lock()
	before := s.before
	s.mu.Unlock()
	if before != nil {
		if err := before(program + " " + strings.Join(args, " ")); err != nil {
			return "", err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "--all" })
	line := strings.Join(args, " ")
	if line == "show nodes" || s.unreachable {
		s.snapshots++
	}
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case line == "show hostlist a":
		return "a\n", nil
	case s.unreachable:
		return "", fmt.Errorf("%s says: Unable to contact slurm controller (connect failure)", program)
	case program == "squeue":
		return s.squeue(args)
	case program == "sinfo":
		return s.sinfo(pairs(args)["--nodes"]), nil
	case line == "--oneliner show reservations":
		return s.showReservations(), nil
	case line == "--oneliner show partitions":
		return s.showPartitions(), nil
	case args[0] == "write" && s.job(args[2]) != nil:
		return s.job(args[2]).Script, nil
	case args[0] == "notify":
		return "", nil
	case program == "scancel" && strings.HasPrefix(line, "--signal="):
		s.changes = append(s.changes, "scancel "+line)
		return "", nil
	case args[0] == "show":
		return s.show(args[1:])
	}
	err := s.change("root", args)
	if err != nil {
		line += " (refused)"
	}
	s.changes = append(s.changes, line)
	return "", err
}

// script goes on after a line that fails.
func (s *Slurm) script(ctx context.Context, lines []string) (all string, err error) {
	for _, line := range lines {
		output, failure := s.Run(ctx, "scontrol", strings.Fields(line)...)
		all, err = all+"scontrol: "+line+"\n"+output, errors.Join(err, failure)
	}
	return all, err
}

// Before has Run call hook first. The hook may change the cluster, or fail the command.
func (s *Slurm) Before(hook func(command string) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.before = hook
}

// SetUnreachable makes every command fail, or work again.
func (s *Slurm) SetUnreachable(unreachable bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unreachable = unreachable
}

// Changes returns the changes that Run was asked for since the last call, joined by "; ".
func (s *Slurm) Changes() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes := strings.Join(s.changes, "; ")
	s.changes = nil
	return changes
}

// Lost returns the ids of the jobs that were ended by a change of their node or partition, joined by spaces.
func (s *Slurm) Lost() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.lost, " ")
}

// Snapshots counts the requests for all nodes, and every request while the cluster is unreachable.
func (s *Slurm) Snapshots() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.snapshots
}

// Put adds or replaces a record. Jobs add ALLOCATED and COMPLETING to its state.
func (s *Slurm) Put(name string, node slurm.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.put(name, node)
}

func (s *Slurm) put(name string, node slurm.Node) {
	if s.nodes == nil {
		s.nodes = map[string]slurm.Node{}
	}
	node.Hostname, node.Address = cmp.Or(node.Hostname, name), cmp.Or(node.Address, name)
	s.nodes[name] = node
	switch free := slices.Index(s.table, ""); {
	case slices.Contains(s.table, name):
	case free >= 0:
		s.table[free] = name
	default:
		s.table = append(s.table, name)
	}
}

// Node returns a record as scontrol would show it; zero if there is none.
func (s *Slurm) Node(name string) slurm.Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown(name)
}

// Describe returns a node's state and reason, as in "IDLE+DRAIN: fan", or "no record".
func (s *Slurm) Describe(name string) string {
	node := s.Node(name)
	if node == (slurm.Node{}) {
		return "no record"
	}
	return strings.TrimSuffix(node.State.String()+": "+node.Reason, ": ")
}

// Admin runs scontrol with args as a user. That is not one of the Changes.
func (s *Slurm) Admin(user string, args ...string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.change(user, args)
}

// Slurmd is what a slurmd registers.
type Slurmd struct {
	Address string
	Started time.Time
	// Version is 24.11.5 unless set.
	Version string
	// Invalid is why Slurm refuses it, such as "Low RealMemory".
	Invalid string
	// Drained is the reason with which it makes a record that takes no jobs.
	Drained string
}

// Register is a slurmd's registration. A name that has no record becomes a dynamic node.
func (s *Slurm) Register(name string, slurmd Slurmd) {
	s.mu.Lock()
	defer s.mu.Unlock()
	node, known := s.nodes[name]
	if !known {
		node.State = slurm.Idle | slurm.Dynamic
	}
	if !known && slurmd.Drained != "" {
		node.State, node.Reason, node.ReasonBy = node.State|slurm.Drain, slurmd.Drained, SlurmUser
		if strings.HasPrefix(slurmd.Version, "22.") {
			node.Reason, node.ReasonBy = "", ""
		}
	}
	if node.Is(slurm.PoweredDown | slurm.PoweringDown) {
		return
	}
	node.Version, node.SlurmdStarted = cmp.Or(slurmd.Version, "24.11.5"), slurmd.Started.Truncate(time.Second).UTC()
	node.State &^= slurm.NotResponding | slurm.InvalidReg | slurm.PoweringUp
	if !known || node.Is(slurm.Dynamic) && !strings.HasPrefix(node.Version, "22.") {
		node.Address = slurmd.Address
	}
	if slurmd.Invalid != "" {
		if !node.Is(slurm.Unavailable) {
			node.State |= slurm.Drain
		}
		node.State |= slurm.InvalidReg
		node.Reason, node.ReasonBy = slurmd.Invalid, SlurmUser
	}
	s.put(name, node)
}

// TimeOut is what Slurm does to a node whose slurmd has been silent for SlurmdTimeout.
func (s *Slurm) TimeOut(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	node, known := s.nodes[name]
	if !known {
		return
	}
	if !node.Is(slurm.Down) {
		node.Reason, node.ReasonBy = strings.TrimPrefix(node.Reason+" : Not responding", " : "), SlurmUser
	}
	node.State = node.State&^baseStates | slurm.Down | slurm.NotResponding
	s.nodes[name] = node
	s.endJobsOn(name)
}

// Reboot is scontrol reboot. next is zero, Idle for RESUME, or Down.
func (s *Slurm) Reboot(name string, asap bool, next slurm.NodeState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	node, known := s.nodes[name]
	if !known || node.Is(slurm.Rebooting|slurm.Unpowered|slurm.PowerDown) {
		return
	}
	if asap && !node.Is(slurm.Drain) {
		node.State, next = node.State|slurm.Drain, cmp.Or(next, slurm.Idle)
	}
	node.State, node.NextState = node.State|slurm.RebootRequested, next
	node.Reason, node.ReasonBy = cmp.Or(node.Reason, "reboot requested"), cmp.Or(node.ReasonBy, "root")
	s.nodes[name] = node
}

// IssueReboot is what Slurm does once a node that is to reboot has no job. The reboot of an invalid node times out.
func (s *Slurm) IssueReboot(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if node := s.nodes[name]; node.Is(slurm.RebootRequested) && s.shown(name).IsEmpty() {
		node.State = node.State&^(baseStates|slurm.RebootRequested) | slurm.Down | slurm.RebootIssued
		node.Reason, node.ReasonBy = node.Reason+" : reboot issued", SlurmUser
		s.nodes[name] = node
	} else if node.Is(slurm.RebootIssued) && node.Is(slurm.InvalidReg) {
		node.State, node.NextState = node.State&^slurm.RebootIssued, 0
		s.nodes[name] = node
	}
}

// PutJob adds a job, or replaces that of the same id.
func (s *Slurm) PutJob(job Job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	job.State, job.required, job.excluded = cmp.Or(job.State, slurm.JobRunning), s.positions(job.Required), s.positions(job.Excluded)
	s.jobs = append(slices.DeleteFunc(s.jobs, func(old Job) bool { return old.ID == job.ID }), job)
}

// Schedule starts a new or a pending job on a node, and reports whether Slurm would.
func (s *Slurm) Schedule(id, name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.jobs, func(job Job) bool { return job.ID == id })
	job, position := Job{ID: id, State: slurm.JobPending}, slices.Index(s.table, name)
	if i >= 0 {
		job = s.jobs[i]
	}
	node, known := s.nodes[name]
	switch {
	case !known || node.Is(slurm.Unavailable|slurm.PoweringDown|slurm.PowerDown|slurm.InvalidReg) || s.isReserved(name):
		return false
	case node.Is(slurm.NotResponding) && !node.Is(slurm.PoweredDown), job.State != slurm.JobPending, job.Held, s.isClosed(job.Partition):
		return false
	case job.Required != "" && !slices.Contains(job.required, position), slices.Contains(job.excluded, position):
		return false
	}
	if job.State, job.Nodes = slurm.JobRunning, []string{name}; node.Is(slurm.Unpowered) {
		job.State = slurm.JobConfiguring
	}
	s.jobs = append(slices.DeleteFunc(s.jobs, func(old Job) bool { return old.ID == id }), job)
	return true
}

// Job returns a job. It is zero if there is none.
func (s *Slurm) Job(id string) Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	if job := s.job(id); job != nil {
		return *job
	}
	return Job{}
}

// EndJob ends a job and its epilog.
func (s *Slurm) EndJob(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobs = slices.DeleteFunc(s.jobs, func(job Job) bool { return job.ID == id })
}

// JobsOn returns the ids of the jobs that hold a node.
func (s *Slurm) JobsOn(name string) (ids []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, job := range s.jobs {
		if slices.Contains(job.Nodes, name) {
			ids = append(ids, job.ID)
		}
	}
	return ids
}

// endJobsOn leaves the node's jobs completing, on their other nodes or on none, until EndJob.
func (s *Slurm) endJobsOn(name string) {
	for i := range s.jobs {
		job := &s.jobs[i]
		if !slices.Contains(job.Nodes, name) {
			continue
		}
		if job.State != slurm.JobCompleting {
			s.lost = append(s.lost, job.ID)
		}
		job.State, job.Nodes = slurm.JobCompleting, slices.DeleteFunc(slices.Clone(job.Nodes), func(other string) bool { return other == name })
	}
}

var errUsage = errors.New("slurmtest does not know this command")
