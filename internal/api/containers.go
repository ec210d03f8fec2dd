package api

const (
	// Program is the gate's copy of itself, in the directory of --install.
	Program = "slurmgate-gate"
	// RunSlurmd is another name of that program, beside it, under which it starts a dynamic worker.
	RunSlurmd = "run-slurmd"
	// RunSlurmdPath is where a container has it.
	RunSlurmdPath = "/slurmgate/bin/" + RunSlurmd
	// SlurmgatePath is where a container has the program slurmgate, if it runs that.
	SlurmgatePath = "/slurmgate/bin/slurmgate"
	// LaunchDir is where run-slurmd may write.
	LaunchDir = "/slurmgate/run"
	// CloneLibrary is beside it too. slurmd loads it; package clonelib says why.
	CloneLibrary = "libslurmgate-clone.so"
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
	GateName     = "init-slurm"
	CommandsName = "slurm-commands"
	MungeName    = "munged"
	SackdName    = "sackd"
	// UpgradeName is the upgrade guard of a container that has no command.
	UpgradeName = "slurm-upgrade"
	// WorkersName is the worker controller. CopyWorkersName brings its program, which is slurmgate itself.
	WorkersName     = "slurm-workers"
	CopyWorkersName = "slurm-copy-workers"
)

// The commands of Program in a worker's containers.
const (
	// AgentCommand is process 1 of the Slurm container. AttachCommand starts the agent from a postStart hook instead.
	AgentCommand  = "agent"
	AttachCommand = "attach"
	// CheckCommand is the Slurm container's probe, and DrainCommand its preStop hook.
	CheckCommand = "check-node"
	DrainCommand = "drain-node"
	// IsolationCommand prints the worker's Isolation.
	IsolationCommand = "isolation"
	// InitCommand is process 1 of the Pod's other containers, and OutliveCommand their preStop hook.
	InitCommand    = "init"
	OutliveCommand = "outlive-drain"
)

// The commands in the other roles' containers.
const (
	// ControllerCommand of Program runs in front of slurmctld, and GuardDatabaseCommand of slurmgate in front of slurmdbd.
	ControllerCommand    = "controller"
	GuardDatabaseCommand = "guard-database"
	// LoginCommand of Program is process 1 of a login container, and DrainLoginCommand its preStop hook.
	LoginCommand      = "login"
	DrainLoginCommand = "drain-login"
)

// HostsService is the headless Service in which the relay names the Slurm Pods of a namespace.
const HostsService = "slurmgate-hosts"
