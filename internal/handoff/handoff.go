// Package handoff names the files that the webhook mounts and the gate reads or writes.
package handoff

const (
	// Program is the gate's copy of itself, in the folder of --install.
	Program = "slurmgate-gate"
	// MungeKey is the key in a Secret, and its copy in the folder of --stage-munge-key.
	MungeKey = "munge.key"
)

// These are in the folder of --node-facts. They are equal once the relay has
// delivered this Pod's facts, and not those of one that it was cloned from.
const (
	PodUID   = "uid"
	FactsUID = "facts-for"
)
