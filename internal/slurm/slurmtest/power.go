package slurmtest

import (
	"slices"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// SavePower is a pass of power saving over one cloud node. idle says that the node's SuspendTime is over, if it has no job.
func (s *Slurm) SavePower(name string, idle bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	node, shown := s.nodes[name], s.shown(name)
	switch {
	case !node.Is(slurm.Cloud):
		return
	case node.Is(slurm.PoweredDown) && (node.Is(slurm.PowerUp) || !shown.IsEmpty()):
		node.State = node.State&^(slurm.PoweredDown|slurm.PowerUp) | slurm.PoweringUp
	case node.Is(slurm.PoweringDown) && idle:
		node.State = node.State&^slurm.PoweringDown | slurm.PoweredDown
	case node.Is(slurm.Unpowered):
	case node.Is(slurm.PowerDown), idle && shown.IsEmpty():
		node.State = node.State&^(slurm.PowerDown|slurm.InvalidReg) | slurm.PoweringDown
	default:
		for i, job := range s.jobs {
			if job.State == slurm.JobConfiguring && slices.Contains(job.Nodes, name) {
				s.jobs[i].State = slurm.JobRunning
			}
		}
	}
	s.nodes[name] = node
}
