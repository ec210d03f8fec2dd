package api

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

// The names of the injected containers. Every template has the first, which
// marks a Pod as injected; the others are slurmgate's own.
const (
	GateName      = "init-slurm"
	CommandsName  = "slurm-commands"
	MungeName     = "munged"
	ClearNodeName = "slurm-clear-node"
	KeepNodeName  = "slurm-keep-node"
)

// WaitingFor begins a reason in the gate's log. A Subject follows, a colon, and the detail.
const WaitingFor = "waiting for "

// Subject is a thing that the gate waits for.
type Subject string

// The subjects.
const (
	Config       Subject = "slurm.conf"
	Munge        Subject = "the munge key"
	Facts        Subject = "the node's facts"
	Dependency   Subject = "a dependency"
	Accounting   Subject = "slurmdbd"
	Controller   Subject = "the controller"
	OldRecord    Subject = "the node's old record to go"
	OldJobs      Subject = "the node's jobs"
	Registration Subject = "slurmd to register"
)
