package slurmtest

import (
	"errors"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

var (
	errName   = errors.New("scontrol says: Invalid node name specified")
	errState  = errors.New("scontrol says: Invalid node state specified")
	errBusy   = errors.New("scontrol says: Requested nodes are busy")
	errReason = errors.New("scontrol says: You must specify a reason when DOWNING or DRAINING a node. Request denied")
)

// change goes through a list of nodes as Slurm does: an unknown name ends it, and a refusal does not.
func (s *Slurm) change(user string, args []string) (err error) {
	if args[0] == "reconfigure" {
		s.config.reload()
		s.loadPartitions()
		return nil
	}
	fields := pairs(args[1:])
	switch {
	case args[0] == "release", args[0] == "requeue":
		return s.changeJob(args[0], args[1], nil)
	case fields["JobId"] != "":
		return s.changeJob(args[0], fields["JobId"], fields)
	case fields["PartitionName"] != "":
		return s.changePartition(args[0], fields)
	case fields["ReservationName"] != "":
		return s.changeReservation(args[0], fields)
	}
	for name := range strings.SplitSeq(fields["NodeName"], ",") {
		_, known := s.nodes[name]
		switch {
		case args[0] == "create" && !known && fields["State"] == "CLOUD":
			s.put(name, slurm.Node{State: slurm.Dynamic | slurm.Cloud | slurm.Idle | slurm.PoweredDown})
		case args[0] == "create", !known:
			return errName
		case args[0] == "update":
			err = errors.Join(err, s.update(user, name, fields))
		case args[0] == "delete":
			err = errors.Join(err, s.delete(name))
		default:
			return errUsage
		}
	}
	return err
}

func (s *Slurm) delete(name string) error {
	switch node := s.shown(name); {
	case !node.Is(slurm.Dynamic):
		return errState
	case node.Is(slurm.Allocated | slurm.Mixed | slurm.Completing | slurm.Reserved):
		return errBusy
	}
	s.endJobsOn(name)
	delete(s.nodes, name)
	s.table[slices.Index(s.table, name)] = ""
	return nil
}

func (s *Slurm) update(user, name string, fields map[string]string) error {
	node, state := s.nodes[name], slurm.ParseNodeState(fields["State"])
	reason := strings.TrimSuffix(strings.TrimPrefix(fields["Reason"], `"`), `"`)
	if comment, given := fields["Comment"]; given {
		node.Comment = comment
	}
	if address, given := fields["NodeAddr"]; given {
		node.Address = address
	}
	if reason != "" && (reason != node.Reason || !node.Is(state)) {
		node.Reason, node.ReasonBy = reason, user
	}
	switch {
	case fields["State"] == "":
	case fields["State"] == "POWER_DOWN_FORCE":
		node.State = node.State&^slurm.PoweringUp | slurm.PowerDown
		for i, job := range s.jobs {
			if job.State == slurm.JobConfiguring && slices.Contains(job.Nodes, name) && !job.NoRequeue {
				s.jobs[i].State, s.jobs[i].Nodes = slurm.JobPending, nil
			}
		}
		s.endJobsOn(name)
	case state == slurm.PowerUp:
		node.State |= slurm.PowerUp
	case fields["State"] == "RESUME", state == slurm.Idle:
		resumes := state != slurm.Idle
		if node.Is(slurm.InvalidReg) || resumes && !node.Is(slurm.Unavailable|slurm.PoweringDown) {
			return errState
		}
		if resumes && node.Is(slurm.PoweredDown) {
			node.State |= slurm.NotResponding // Any other node soon answers.
		}
		if resumes && node.Is(slurm.PoweringDown) {
			node.State = node.State&^slurm.PoweringDown | slurm.PoweredDown
		}
		if node.Is(slurm.Down) {
			node.State |= slurm.Idle
		}
		if node.State &^= slurm.Unavailable; resumes {
			node.State, node.NextState = node.State&^slurm.Rebooting, 0
		}
		node.Reason, node.ReasonBy = "", ""
	case state&slurm.Unavailable == 0:
		return errState
	case reason == "":
		return errReason
	case state == slurm.Down:
		node.State = node.State&^baseStates | slurm.Down
		s.endJobsOn(name)
	default:
		node.State = node.State&^(slurm.Drain|slurm.Fail) | state
		if node.Is(slurm.PoweringUp) {
			s.endJobsOn(name)
		}
	}
	s.nodes[name] = node
	return nil
}
