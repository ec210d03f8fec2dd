package api

const (
	// Program is the gate's copy of itself, in the directory of --install.
	Program = "slurmgate-gate"
	// RunSlurmd is another name of that program, beside it, under which it starts a dynamic worker.
	RunSlurmd = "run-slurmd"
	// RunSlurmdPath is where a container has it.
	RunSlurmdPath = "/slurmgate/bin/" + RunSlurmd
	// LaunchDir is where run-slurmd may write.
	LaunchDir = "/slurmgate/run"
	// ManageNode is the command that runs run-slurmd and keeps its node's record, in place of ClearNodeName and KeepNodeName.
	ManageNode = "manage-node"
	// MungeKey is the key in a Secret, and its copy in the directory of --stage-munge-key.
	MungeKey = "munge.key"
)

// These are in the directory of --node-facts. They are equal once the relay has
// delivered this Pod's facts, and not those of one that it was cloned from.
const (
	PodUID   = "uid"
	FactsUID = "facts-for"
)

// The names of the injected containers. Every template has the first, which
// marks a Pod as injected; the others are slurmgate's own.
const (
	GateName      = "init-slurm"
	CommandsName  = "slurm-commands"
	MungeName     = "munged"
	SackdName     = "sackd"
	ClearNodeName = "slurm-clear-node"
	KeepNodeName  = "slurm-keep-node"
	// WorkersName is the worker controller, whose program CopyWorkersName brings.
	WorkersName     = "slurm-workers"
	CopyWorkersName = "slurm-copy-workers"
)
