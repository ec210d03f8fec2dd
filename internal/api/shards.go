package api

import (
	"fmt"
	"strconv"
	"strings"
)

// ShardsVariable gives run-slurmd the number of shards for each GPU.
const ShardsVariable = "SLURMGATE_SHARDS"

const maxShards = 1000

// ParseShards reads the number of shards for each GPU.
func ParseShards(text string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < 1 || n > maxShards {
		return 0, fmt.Errorf("%.80q is not a number of shards from 1 to %d; write how many jobs may share each GPU, like 4", text, maxShards)
	}
	return n, nil
}

// Shards returns how many a node with so many GPUs has. each is the number that the user wants for each GPU, or zero.
// Without that, a node whose units are all replicas has one shard for each.
func Shards(each, gpus int, allocations []GPUAllocation) (shards int) {
	if each > 0 || gpus == 0 {
		return each * gpus
	}
	for _, allocation := range allocations {
		if !allocation.Shared {
			return 0
		}
		shards += allocation.Count
	}
	return shards
}
