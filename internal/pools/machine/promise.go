package machine

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api/labels"
)

// Unmet says, sorted, in what a node's labels fall short of a promise. More than was promised will do
// where Pods ask for "at least", or a driver's upgrade would leave a pool unable to start a node.
func Unmet(promised, actual map[string]string) (differences []string) {
	for _, key := range slices.Sorted(maps.Keys(promised)) {
		switch got, has := actual[key]; {
		case !has:
			differences = append(differences, fmt.Sprintf("%s=%s is missing", key, promised[key]))
		case got != promised[key] && !exceeds(labels.Key(key), promised, actual):
			differences = append(differences, fmt.Sprintf("%s is %s, not %s", key, got, promised[key]))
		}
	}
	return differences
}

func exceeds(key labels.Key, promised, actual map[string]string) bool {
	if key == labels.CUDAVersion {
		key = labels.CUDACode
	}
	if !slices.Contains([]labels.Key{labels.CUDACode, labels.GPUCount, labels.GPUMemory}, key) && !strings.HasPrefix(string(key), string(labels.GPUModelCount(""))) {
		return false
	}
	want, wantErr := strconv.Atoi(promised[string(key)])
	got, gotErr := strconv.Atoi(actual[string(key)])
	return wantErr == nil && gotErr == nil && got > want
}
