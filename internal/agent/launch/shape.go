package launch

import (
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Machine is what slurmd detects where its --conf is silent.
type Machine struct{ CPUs, MemoryMiB int }

// Shape returns a digest of the record that a slurmd with these arguments makes. It is empty for a slurmd that makes none.
func Shape(args []string, machine Machine) string {
	options := slurm.Slurmd.Options(args)
	if _, dynamic := options["-Z"]; !dynamic {
		return ""
	}
	// Slurm takes these from each registration, or they are no part of what the node has.
	node := parseNodeConf(options["--conf"]).without("State", "Reason", "NodeAddr", "NodeHostname")
	if !node.has("CPUs", "Boards", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore") {
		node = append(node, fmt.Sprint("CPUs=", machine.CPUs))
	}
	if !node.has("RealMemory") {
		node = append(node, fmt.Sprint("RealMemory=", machine.MemoryMiB))
	}
	slices.Sort(node)
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(node.String())))
}

// Drained returns slurmd's arguments, changed so that a record which it makes takes no jobs at first.
func Drained(args []string, reason string) []string {
	node := parseNodeConf(slurm.Slurmd.Options(args)["--conf"])
	if node.has("State") {
		return args
	}
	// The last --conf counts.
	return append(slices.Clip(args), "--conf", append(node, "State=DRAIN", `Reason="`+reason+`"`).String())
}
