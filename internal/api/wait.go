package api

import (
	"fmt"
	"strconv"
	"strings"
)

// Subject is the code of a thing that the gate or the agent waits for.
type Subject string

// The subjects. Their values are stable, and "make docs" copies each comment into the reference.
const (
	// Config is slurm.conf and its includes.
	Config Subject = "Config"
	// Munge is the key in the Secret of `slurm.munge-secret`.
	Munge Subject = "MungeKey"
	// AuthKey is the key in the Secret of `slurm.auth-secret`.
	AuthKey Subject = "AuthKey"
	// Facts is the Node's facts, which the relay delivers.
	Facts Subject = "NodeFacts"
	// Dependency is a port in `slurm.wait-for`.
	Dependency Subject = "Dependency"
	// Accounting is slurmdbd.
	Accounting Subject = "Accounting"
	// Controller is slurmctld.
	Controller Subject = "Controller"
	// Upgrade is the turn of this release of Slurm: its daemon must be able to read the data, and come after the daemons that it talks to.
	Upgrade Subject = "Upgrade"
	// Clients is the end of each `srun` and `salloc` in a deleted login Pod.
	Clients Subject = "Clients"
	// Cgroups is a container that can confine jobs as slurm.conf and cgroup.conf ask.
	Cgroups Subject = "Cgroups"
	// OldRecord is the node's record from an earlier Pod, which the agent checks before slurmd starts.
	OldRecord Subject = "OldRecord"
	// OldJobs is the end of the jobs on a record that must be replaced.
	OldJobs Subject = "OldJobs"
	// Registration is the registration of this Pod's slurmd.
	Registration Subject = "Registration"
	// Jobs is the end of a draining worker's jobs.
	Jobs Subject = "Jobs"
)

var subjectWords = map[Subject]string{
	Config:       "slurm.conf",
	Munge:        "the munge key",
	AuthKey:      "the key of auth/slurm",
	Facts:        "the node's facts",
	Dependency:   "a dependency",
	Accounting:   "slurmdbd",
	Controller:   "the controller",
	Cgroups:      "cgroups",
	Upgrade:      "its turn in an upgrade",
	Clients:      "srun and salloc to end",
	OldRecord:    "the node's old record",
	OldJobs:      "the node's jobs",
	Registration: "slurmd to register",
	Jobs:         "the node's jobs to end",
}

// Cause is the code of why a Subject is not ready.
type Cause string

// The causes. Their values are stable, and "make docs" copies each comment into the reference.
const (
	// Missing means that the file, key, facts or registration is not there yet. For `Controller`, no `SlurmctldHost` was found: set
	// `slurm.controller`.
	Missing Cause = "Missing"
	// Unreadable means that the file may not be read. Set the Slurm container's `runAsUser` to its owner, or set an `fsGroup` for a
	// key.
	Unreadable Cause = "Unreadable"
	// Invalid means that slurm.conf or the key is wrong, or that Slurm calls the node invalid.
	Invalid Cause = "Invalid"
	// NotReady means that the file `ready` beside slurm.conf does not read `true`.
	NotReady Cause = "NotReady"
	// NotResolved means that DNS does not know the name. A headless Service needs a ready Pod, or `publishNotReadyAddresses`.
	NotResolved Cause = "NotResolved"
	// Unreachable means that the connection is refused or gets no answer. Check the daemon, NetworkPolicies and `slurm.after`.
	Unreachable Cause = "Unreachable"
	// NotServing means that slurmctld listens, but is loading its state or waiting for slurmdbd.
	NotServing Cause = "NotServing"
	// BadReply means that another program answers on the port, or that slurmctld is crashing.
	BadReply Cause = "BadReply"
	// Standby means that only a backup controller answers, and it may not have taken over.
	Standby Cause = "Standby"
	// Pending means that Slurm has not finished yet. The message has Slurm's answer.
	Pending Cause = "Pending"
	// NameTaken means that another Pod has the Slurm node of this name.
	NameTaken Cause = "NameTaken"
	// NotAllowed means that the Pod lacks a right. The message has the ways out.
	NotAllowed Cause = "NotAllowed"
	// Incompatible means that the state or the database is from a later release, or from one that is too old.
	Incompatible Cause = "Incompatible"
	// OutOfOrder means that another daemon must be upgraded first. The order is slurmdbd, the primary controller, its backups, the workers.
	OutOfOrder Cause = "OutOfOrder"
	// NotCopied means that slurmctld's state cannot be copied aside before it is converted.
	NotCopied Cause = "NotCopied"
)

// UpgradeAllowed is the line that ends a wait for Upgrade.
const UpgradeAllowed = "the upgrade guard lets this release start"

// Reason says why something is not ready. The zero value means that it is ready.
type Reason struct {
	Cause Cause
	// Target is the file or the host:port that the Cause is about, if there is one.
	Target string
	// Message is for people, and may change between releases.
	Message string
}

// Wait is a line of the gate's log, and the end of its termination message.
type Wait struct {
	For Subject
	Reason
}

const (
	reasonKey = " [reason="
	targetKey = " target="
)

// String returns a sentence that ends in the codes, like [reason=Controller/NotResolved target=ctl:6817].
func (w Wait) String() string {
	target := ""
	if w.Target != "" {
		quoted := strconv.Quote(w.Target)
		target = targetKey + strings.ReplaceAll(quoted[1:len(quoted)-1], " ", `\x20`)
	}
	return fmt.Sprintf("waiting for %s: %s%s%s/%s%s]", subjectWords[w.For], strings.ReplaceAll(w.Message, "\n", " "), reasonKey, w.For, w.Cause, target)
}

// Sentence is String without the codes.
func (w Wait) Sentence() string {
	line := w.String()
	return line[:strings.LastIndex(line, reasonKey)]
}

// ParseWait reads a line that ends in a Wait. Codes that this release does not know are kept.
func ParseWait(line string) (w Wait, ok bool) {
	line, ok = strings.CutSuffix(line, "]")
	at := strings.LastIndex(line, reasonKey)
	if !ok || at < 0 {
		return Wait{}, false
	}
	codes, target, _ := strings.Cut(line[at+len(reasonKey):], targetKey)
	subject, cause, ok := strings.Cut(codes, "/")
	_, message, _ := strings.Cut(line[:at], ": ")
	target, err := strconv.Unquote(`"` + target + `"`)
	return Wait{Subject(subject), Reason{Cause(cause), target, message}}, ok && err == nil
}
