package relay

import (
	"slices"
	"time"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

const (
	// unusedFor is how long a copy outlasts the last Pod that mounts it.
	unusedFor = 10 * time.Minute
	// keeperAwayFor is how long a worker controller in another Pod than slurmctld's may take to be replaced.
	keeperAwayFor = time.Minute
)

// copyState is what the caches have about one accepted copy. It decides what becomes of the copy.
type copyState struct {
	// source and accepted are nil if they do not exist.
	source, accepted *configMap
	// pods mount the copy.
	pods []*slurmPod
}

// fate is what is to become of a copy.
type fate int

const (
	leave fate = iota
	// follow makes the copy equal to its source, and takes it back from a worker controller if that keeps it.
	follow
	// takeBack is follow for a copy whose worker controller may yet return. It waits for keeperAwayFor.
	takeBack
	// remove waits for unusedFor. Until then, the copy follows its source unless it is kept.
	remove
)

func (s copyState) fate() fate {
	mounted := len(s.pods) > 0
	switch {
	case s.accepted == nil && mounted && s.source != nil:
		return follow
	case s.accepted == nil, !s.accepted.ours && !mounted:
		return leave
	case !mounted && (!s.accepted.kept || s.source == nil):
		return remove
	case !s.accepted.kept, s.isFreshInstall():
		return follow
	case slices.ContainsFunc(s.pods, func(pod *slurmPod) bool { return pod.keeps }):
		return leave
	case slices.ContainsFunc(s.pods, func(pod *slurmPod) bool { return isController(pod) && !pod.opened }):
		return follow
	case slices.ContainsFunc(s.pods, isController):
		return takeBack
	}
	// The controller's Pod may be between two lives, and must come back on the accepted files.
	return leave
}

func isController(pod *slurmPod) bool { return pod.role == slurm.Controller && !pod.terminating }

// isFreshInstall reports whether the source was created anew, and no Pod of the earlier installation stays.
func (s copyState) isFreshInstall() bool {
	return s.source != nil && s.source.UID != s.accepted.keptFor && !slices.ContainsFunc(s.pods, func(pod *slurmPod) bool {
		return !pod.terminating && pod.CreationTimestamp.Before(&s.source.CreationTimestamp)
	})
}

// versions changes with every write to the source or the copy.
type versions struct{ source, accepted string }

func (s copyState) versions() (v versions) {
	if s.source != nil {
		v.source = s.source.ResourceVersion
	}
	if s.accepted != nil {
		v.accepted = s.accepted.ResourceVersion
	}
	return v
}
