package slurmtest

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

var (
	errPartition  = errors.New("scontrol says: Invalid partition name specified")
	partitionLine = regexp.MustCompile(`(?im)^\s*PartitionName=(\S+)(?:.* State=(\w+))?`)
)

// Partition returns a partition's state. It is empty if there is no such partition.
// The partitions are those of the file that slurmctld has read, and those that an Admin has created since.
func (s *Slurm) Partition(name string) slurm.PartitionState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.partitions[name]
}

// loadPartitions gives each partition the state in slurm.conf, unless ReconfigFlags keeps it. The jobs of a partition that is gone are lost.
func (s *Slurm) loadPartitions() {
	old := s.partitions
	s.partitions = map[string]slurm.PartitionState{}
	for _, match := range partitionLine.FindAllStringSubmatch(s.config.loaded, -1) {
		switch name := match[1]; {
		case name == "DEFAULT":
		case old[name] != "" && strings.Contains(s.config.loaded, "KeepPart"):
			s.partitions[name] = old[name]
		case match[2] != "":
			s.partitions[name] = slurm.PartitionState(strings.ToUpper(match[2]))
		default:
			s.partitions[name] = slurm.PartitionUp
		}
	}
	s.jobs = slices.DeleteFunc(s.jobs, func(job Job) bool {
		gone := slices.ContainsFunc(slurm.SplitList(job.Partition), func(name string) bool { return old[name] != "" && s.partitions[name] == "" })
		if gone {
			s.lost = append(s.lost, job.ID)
		}
		return gone
	})
}

func (s *Slurm) isClosed(partition string) bool {
	return s.partitions[partition] == slurm.PartitionDown || s.partitions[partition] == slurm.PartitionInactive
}

func (s *Slurm) changePartition(command string, fields map[string]string) error {
	name := fields["PartitionName"]
	switch _, known := s.partitions[name]; {
	case command == "create" && !known:
		s.partitions = maps.Collect(maps.All(s.partitions)) // It is nil before the first Start.
		s.partitions[name] = slurm.PartitionUp
	case command == "update" && known:
		s.partitions[name] = slurm.PartitionState(fields["State"])
	case command == "delete" && known:
		if slices.ContainsFunc(s.jobs, func(job Job) bool { return job.Partition == name }) {
			return errors.New("scontrol says: Partition is in use")
		}
		delete(s.partitions, name)
	default:
		return errPartition
	}
	return nil
}

func (s *Slurm) showPartitions() string {
	if len(s.partitions) == 0 {
		return "No partitions in the system\n"
	}
	var output strings.Builder
	for _, name := range slices.Sorted(maps.Keys(s.partitions)) {
		fmt.Fprintf(&output, "PartitionName=%s AllowGroups=ALL Hidden=NO PreemptMode=OFF State=%s TotalCPUs=1\n", name, s.partitions[name])
	}
	return output.String()
}
