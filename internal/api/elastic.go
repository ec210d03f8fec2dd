package api

const (
	// SleepGate is the scheduling gate behind which an elastic worker sleeps.
	SleepGate = "slurmgate.io/asleep"
	// ElasticVariable is "true" in the Slurm container of an elastic worker.
	ElasticVariable = "SLURMGATE_ELASTIC"
	// ElasticFeature is a feature of every elastic worker. With a dash and its StatefulSet's name, it is another.
	ElasticFeature = "elastic"
	// WaitForNodes is another name of the gate's program, beside it, under which it is a PrologSlurmctld.
	WaitForNodes = "wait-for-nodes"
	// WaitForNodesPath is where a controller has it.
	WaitForNodesPath = "/slurmgate/bin/" + WaitForNodes
	// WorkersSocket is an abstract Unix socket, and so the Pod's own. A datagram makes the worker controller look at Slurm.
	WorkersSocket = "@slurmgate-workers"
	// WakeFailed is the reason of the Event for a worker that got no machine, or did not register within Slurm's ResumeTimeout.
	WakeFailed = "WakeFailed"
)
