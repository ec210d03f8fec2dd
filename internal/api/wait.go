package api

import (
	"fmt"
	"strconv"
	"strings"
)

// Subject is the code of a thing that the gate or the agent waits for.
type Subject string

// The subjects. Their values are stable.
const (
	Config       Subject = "Config"
	Munge        Subject = "MungeKey"
	AuthKey      Subject = "AuthKey"
	Facts        Subject = "NodeFacts"
	Dependency   Subject = "Dependency"
	Accounting   Subject = "Accounting"
	Controller   Subject = "Controller"
	OldRecord    Subject = "OldRecord"
	OldJobs      Subject = "OldJobs"
	Registration Subject = "Registration"
	Jobs         Subject = "Jobs"
)

var subjectWords = map[Subject]string{
	Config:       "slurm.conf",
	Munge:        "the munge key",
	AuthKey:      "the key of auth/slurm",
	Facts:        "the node's facts",
	Dependency:   "a dependency",
	Accounting:   "slurmdbd",
	Controller:   "the controller",
	OldRecord:    "the node's old record to go",
	OldJobs:      "the node's jobs",
	Registration: "slurmd to register",
	Jobs:         "the node's jobs to end",
}

// Cause is the code of why a Subject is not ready.
type Cause string

// The causes. Their values are stable, and docs/gate.md explains each.
const (
	Missing     Cause = "Missing"
	Unreadable  Cause = "Unreadable"
	Invalid     Cause = "Invalid"
	NotReady    Cause = "NotReady"
	NotResolved Cause = "NotResolved"
	Unreachable Cause = "Unreachable"
	NotServing  Cause = "NotServing"
	BadReply    Cause = "BadReply"
	Standby     Cause = "Standby"
	Pending     Cause = "Pending"
	NameTaken   Cause = "NameTaken"
)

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
