package slurmtest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

var errJob = errors.New("scontrol says: Invalid job id specified, or job is no longer pending execution")

// positions has -1 for a name that Slurm does not know.
func (s *Slurm) positions(list string) (all []int) {
	names, _ := hostlist.Parse(list) // A test's list is valid.
	for name := range names.All() {
		all = append(all, slices.Index(s.table, name))
	}
	return all
}

func (s *Slurm) job(id string) *Job {
	if i := slices.IndexFunc(s.jobs, func(job Job) bool { return job.ID == id }); i >= 0 {
		return &s.jobs[i]
	}
	return nil
}

func (s *Slurm) changeJob(command, id string, fields map[string]string) error {
	job := s.job(id)
	switch {
	case job == nil, command == "requeue" && job.NoRequeue:
		return errJob
	case command == "release":
		job.Held = false
	case command == "requeue":
		job.State, job.Nodes = slurm.JobPending, nil
	}
	// Since Slurm 23.11, any update looks the names up again.
	if command == "update" && fields["ReqNodeList"]+fields["ExcNodeList"] == "" && cmp.Or(s.config.version, "24") >= "23" {
		required, excluded := s.positions(job.Required), s.positions(job.Excluded)
		if slices.Contains(required, -1) || slices.Contains(excluded, -1) {
			return errName
		}
		job.required, job.excluded = required, excluded
	}
	for key, value := range fields {
		var err error
		switch key {
		case "Priority":
			job.Held = true
		case "AdminComment":
			job.AdminComment = value
		case "Requeue":
			job.NoRequeue = value == "0"
		case "ReqNodeList":
			err = s.resolve(job, value, &job.Required, &job.required)
		case "ExcNodeList":
			err = s.resolve(job, value, &job.Excluded, &job.excluded)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// resolve ignores a list whose text has not changed, as Slurm does.
func (s *Slurm) resolve(job *Job, list string, text *string, positions *[]int) error {
	switch {
	case list == *text:
	case job.State != slurm.JobPending:
		return errJob
	case slices.Contains(s.positions(list), -1):
		return errName
	default:
		*text, *positions = list, s.positions(list)
	}
	return nil
}

// Reservation keeps all jobs off its nodes while it is active.
type Reservation struct {
	Name   string
	Nodes  []string
	Active bool

	positions []int
}

// Reserve adds a reservation, or replaces that of the same name. One without nodes is deleted.
func (s *Slurm) Reserve(r Reservation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reservations = slices.DeleteFunc(s.reservations, func(old Reservation) bool { return old.Name == r.Name })
	if r.positions = s.positions(strings.Join(r.Nodes, ",")); len(r.Nodes) > 0 {
		s.reservations = append(s.reservations, r)
	}
}

// Reserved returns the nodes that a reservation really has, whatever names it shows.
func (s *Slurm) Reserved(name string) (nodes []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.reservations {
		for _, position := range r.positions {
			if r.Name == name {
				nodes = append(nodes, s.table[position])
			}
		}
	}
	slices.Sort(nodes)
	return nodes
}

func (s *Slurm) isReserved(name string) bool {
	return slices.ContainsFunc(s.reservations, func(r Reservation) bool { return r.Active && slices.Contains(r.positions, slices.Index(s.table, name)) })
}

func (s *Slurm) showReservations() string {
	var output strings.Builder
	for _, r := range s.reservations {
		fmt.Fprintf(&output, "ReservationName=%s StartTime=1 EndTime=2 Duration=00:00:01 Nodes=%s NodeCnt=%d Flags=SPEC_NODES State=%s BurstBuffer=(null)\n",
			r.Name, strings.Join(r.Nodes, ","), len(r.Nodes), map[bool]string{false: "INACTIVE", true: "ACTIVE"}[r.Active])
	}
	return output.String()
}

func (s *Slurm) changeReservation(command string, fields map[string]string) error {
	i := slices.IndexFunc(s.reservations, func(r Reservation) bool { return r.Name == fields["ReservationName"] })
	switch positions := s.positions(fields["Nodes"]); {
	case command == "create" && i < 0 && !slices.Contains(positions, -1):
		s.reservations = append(s.reservations, Reservation{Name: fields["ReservationName"], Nodes: slurm.SplitList(fields["Nodes"]), positions: positions})
		return nil
	case command == "create", i < 0:
		return errName
	case command == "delete":
		s.reservations = slices.Delete(s.reservations, i, i+1)
		return nil
	}
	nodes := slices.DeleteFunc(slices.Clone(s.reservations[i].Nodes), func(name string) bool {
		return name == fields["Nodes-"] || name == fields["Nodes+"]
	})
	nodes = append(nodes, slurm.SplitList(fields["Nodes+"])...)
	positions := s.positions(strings.Join(nodes, ","))
	if len(nodes) == 0 || slices.Contains(positions, -1) {
		return errName
	}
	s.reservations[i].Nodes, s.reservations[i].positions = nodes, positions
	return nil
}
