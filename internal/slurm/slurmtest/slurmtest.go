// Package slurmtest fakes Slurm's commands, for states and orders of events that real Slurm is hard to keep in.
package slurmtest

import (
	"context"
	"errors"
	"strings"
	"sync"
)

// Slurm is a cluster with at most one node, n, which runs job 7.
type Slurm struct {
	// Record is what scontrol shows after the node's name; empty if there is no node. Once Run is in use, call SetRecord.
	Record string
	// Completing has squeue's next answers about completing jobs.
	Completing []string

	mu      sync.Mutex
	changes []string
}

// Run is a scontrol.Runner.
func (s *Slurm) Run(_ context.Context, program string, args ...string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch line := strings.Join(args, " "); {
	case strings.Contains(line, "show node") && s.Record == "":
		return "Node n not found\n", errors.New("exit status 1")
	case strings.Contains(line, "show node"):
		return "NodeName=n\n   " + s.Record + "\n", nil
	case strings.Contains(line, "--nodelist=n"):
		return "7\n", nil
	case program == "squeue" && len(s.Completing) > 0:
		answer := s.Completing[0]
		s.Completing, s.changes = s.Completing[1:], append(s.changes, "(asked)")
		return answer, nil
	case program == "scontrol":
		s.changes = append(s.changes, strings.Replace(line, " NodeName=n", "", 1))
	}
	return "", nil
}

// SetRecord changes what scontrol shows.
func (s *Slurm) SetRecord(record string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Record = record
}

// Changes returns the changes that were asked for, in order, with "(asked)" for each answer from Completing.
func (s *Slurm) Changes() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.changes, "; ")
}
