package lifecycle

// Actor is who acts on a worker.
type Actor int

// The actors.
const (
	// Agent runs in the worker's Pod.
	Agent Actor = 1 << iota
	// Controller is the worker controller.
	Controller
)

// Action is one thing for an actor to do.
type Action string

// The actions on Slurm. Package record carries them out.
const (
	// SetDrain keeps new jobs off the node.
	SetDrain Action = "drain"
	// SetDown requeues or ends the node's jobs.
	SetDown Action = "set-down"
	// Resume lifts the node's drain.
	Resume Action = "resume"
	// SetIdle lifts the drain of a node that is powered down.
	SetIdle Action = "set-idle"
	// WriteOwner writes NewOwner into the record.
	WriteOwner Action = "claim"
	// TakeOver is Resume and WriteOwner in one request, so that no job starts under the name of an earlier Pod.
	TakeOver Action = "take-over"
	// CopyHold copies the hold into the Comment, and RestoreHold gives the node that copy.
	CopyHold    Action = "copy-hold"
	RestoreHold Action = "restore-hold"
	// NoteStop and NoteMiss set the owner's Stopped and Missed.
	NoteStop Action = "note-stop"
	NoteMiss Action = "note-miss"
	// Detach holds the jobs that name the node, takes it out of reservations, and deletes its record.
	Detach Action = "detach"
	// Attach points those jobs and reservations at the new record.
	Attach Action = "attach"
	// Declare makes the cloud node of an elastic worker.
	Declare Action = "declare"
	// Adopt names the Pod in a cloud node's record, with a shape that makes it be declared again.
	Adopt Action = "adopt"
	// Requeue puts the jobs that wait for the node to boot back into the queue.
	Requeue Action = "requeue"
	// Remove deletes the record for good, unless a job or a reservation names the node.
	Remove    Action = "remove"
	PowerUp   Action = "power-up"
	PowerDown Action = "power-down"
	// GiveUp is Requeue and PowerDown, with no time between them for another job to come.
	GiveUp Action = "give-up"
	// Reserve keeps the jobs off a node that would not end before its maintenance, and Unreserve undoes that.
	Reserve   Action = "reserve"
	Unreserve Action = "unreserve"
	// Warn signals the jobs of a machine that is about to go.
	Warn Action = "warn"
	// EndReboot tells Slurm that a reboot is over, and keeps the node drained for the next Pod.
	EndReboot Action = "end-reboot"
	// KeepAvailable sets a sleeping node idle after a restart of slurmctld, which would never wake a node that is marked as not responding.
	KeepAvailable Action = "keep-available"
)

// The actions on the Pod.
const (
	// Wake lifts the scheduling gate.
	Wake Action = "wake"
	// Sleep deletes an elastic worker's Pod, so that its StatefulSet makes one that sleeps.
	Sleep Action = "sleep"
	// Replace deletes a Pod that is outdated, or that Slurm reboots.
	Replace Action = "replace"
	// Register has slurmd register again, which makes a new record.
	Register Action = "register"
)

// Wait is what the agent waits for. With none, and no action, it has reached its goal: slurmd may start, serves, or may stop.
type Wait string

// The waits.
const (
	ForName         Wait = "another Pod has the name"
	ForPowerUp      Wait = "Slurm has yet to power the node up"
	ForRegistration Wait = "slurmd has not registered"
	ForValidSlurmd  Wait = "Slurm calls the node invalid"
	ForJobs         Wait = "the node has jobs"
)

// Step is the row of the table that a worker is at.
type Step struct {
	// Why is the row's name, for the log.
	Why     string
	Actions []Action
	Wait    Wait
}

// Next returns an actor's next step with a worker. The first row of the table that applies counts.
func Next(actor Actor, w *Worker) Step {
	for _, row := range transitions {
		if row.actors&actor != 0 && row.phases(w) && row.when(w, actor) {
			return Step{row.why, row.actions, row.wait}
		}
	}
	return Step{}
}
