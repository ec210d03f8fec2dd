package api

import (
	"encoding/json"
	"strings"
	"time"
)

// Slurm Pods do not mount the ConfigMap that users edit, which is the source, but its accepted copy.
// The relay makes the copy, and keeps it equal to the source. Once a worker controller keeps the copy,
// only that writes its files, and only the edits that it accepts.
const (
	// AcceptedPrefix and the source's name are the name of the accepted copy.
	AcceptedPrefix = "slurmgate-accepted-"
	// PreviousPrefix names the worker controller's copy of the last good files. It exists only while an edit is being tried.
	PreviousPrefix = "slurmgate-previous-"

	// KeptAnnotation is on a copy that a worker controller keeps. Its value is the UID of the source, as that controller last saw it.
	KeptAnnotation = "slurmgate.io/kept-for"
	// ReleaseAnnotation is on a kept copy. It has the release of the running slurmctld, such as 24.11.
	ReleaseAnnotation = "slurmgate.io/slurm-release"
	// ConfigStatusAnnotation is on the kept copy that has slurm.conf. It has a ConfigStatus as JSON.
	ConfigStatusAnnotation = "slurmgate.io/config"
	// PoolsAnnotation is on that copy too, while the cluster has elastic workers. It says which lines are added for them.
	PoolsAnnotation = "slurmgate.io/elastic-pools"

	// VersionFile is a key that the worker controller adds to a kept copy. It has a ConfigVersion as JSON.
	VersionFile = ".slurmgate"

	// ReconfigureFlag begins the argument of a worker controller that keeps copies. The path of slurm.conf follows.
	ReconfigureFlag = "--reconfigure="
)

// AcceptedName returns the name of a source's copy. A source whose name leaves no room for the prefix has none, and neither has a copy.
func AcceptedName(source string) (string, bool) {
	_, isCopy := SourceName(source)
	return AcceptedPrefix + source, !isCopy && len(AcceptedPrefix+source) <= maxObjectName
}

// SourceName returns the ConfigMap that users edit, for the name in a Pod's volume. It also reports whether that name is a copy's.
func SourceName(mounted string) (source string, isCopy bool) {
	return strings.CutPrefix(mounted, AcceptedPrefix)
}

// ConfigVersion tells a Pod which files it has.
type ConfigVersion struct {
	Version string `json:"version"`
	// Reconfigured is when slurmctld began to tell every slurmd to read these files. It is zero until then.
	// A slurmd that was running, and whose Pod got the files later than this, has not read them.
	Reconfigured time.Time `json:"reconfigured,omitzero"`
}

func (v ConfigVersion) String() string {
	text, _ := json.Marshal(v) // This type always can be.
	return string(text) + "\n"
}

// ConfigStatus says which version of the configuration is in effect, and what waits.
type ConfigStatus struct {
	// Version is a digest of the files in effect.
	Version string    `json:"version"`
	Since   time.Time `json:"since"`
	// Waiting is an edit that is not in effect; zero if there is none.
	Waiting WaitingEdit `json:"waiting,omitzero"`
}

// WaitingEdit is a version of the sources that is not in effect, and why.
type WaitingEdit struct {
	Version string      `json:"version"`
	Reason  ConfigEvent `json:"reason"`
	Message string      `json:"message"`
}

// maxObjectName is Kubernetes' limit.
const maxObjectName = 253
