package slurm

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
)

// Shape is what a cloud node is declared with. Slurm keeps it, whatever slurmd registers with.
type Shape struct {
	CPUs, MemoryMiB int64
	// Gres is like gpu:h100:2, or empty.
	Gres string
	// Shards are those of all GPUs together.
	Shards   int
	Features []string
	Weight   int
}

// Pairs returns it as slurm.conf would have it, in the CPU layout of run-slurmd.
func (s Shape) Pairs() []string {
	pairs := strings.Fields(fmt.Sprintf("CPUs=%d Sockets=1 CoresPerSocket=%[1]d ThreadsPerCore=1 RealMemory=%d", s.CPUs, s.MemoryMiB))
	if len(s.Features) > 0 {
		pairs = append(pairs, "Feature="+strings.Join(slices.Compact(slices.Sorted(slices.Values(s.Features))), ","))
	}
	if s.Gres != "" {
		pairs = append(pairs, "Gres="+s.AllGres())
	}
	if s.Weight > 0 {
		pairs = append(pairs, fmt.Sprint("Weight=", s.Weight))
	}
	return pairs
}

// AllGres returns Gres with the shards.
func (s Shape) AllGres() string {
	if s.Gres == "" || s.Shards == 0 {
		return s.Gres
	}
	return fmt.Sprint(s.Gres, ",shard:", s.Shards)
}

// Digest tells shapes apart. A record does not: Slurm shows more of a node once it has registered.
func (s Shape) Digest() string {
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(strings.Join(s.Pairs(), " "))))
}

// GPUs counts those in Gres.
func (s Shape) GPUs() (total int) {
	for _, item := range SplitList(s.Gres) {
		count, _ := strconv.Atoi(item[strings.LastIndex(item, ":")+1:]) // Every item ends with one.
		total += count
	}
	return total
}

// Untyped returns the shape with as many GPUs, of no type.
func (s Shape) Untyped() Shape {
	if s.Gres != "" {
		s.Gres = fmt.Sprint("gpu:", s.GPUs())
	}
	return s
}
