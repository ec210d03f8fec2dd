package lifecycle

import (
	"net/url"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Owner is the Pod that a record belongs to, with all else that slurmgate must remember of the record.
// It is kept at the end of the record's Comment, as "slurmgate: pod=NAMESPACE/NAME uid=UID node=MACHINE".
type Owner struct {
	Namespace, Pod, UID string
	// Machine is the Kubernetes Node. It is empty until the Pod's slurmd has registered.
	Machine string
	// HeldOn is another machine, if the node's hold was set while an earlier Pod ran there.
	HeldOn string
	// Shape is the digest of the CPUs, memory, GPUs and features that the record was made with.
	Shape string
	// Hold is a copy of the node's hold, while a slurmd starts. Slurm replaces the reason if that slurmd is invalid.
	Hold Hold
	// Stopped is set if the Pod has ended. Without a hold, the node's reason says so instead.
	Stopped bool
	// Replacing is set while the record is exchanged for one of another shape.
	Replacing Exchange
	// Reservations are those that the new record must join. Their names are escaped, and joined by commas.
	Reservations string
	// Served is the last revision with which an elastic worker has registered, and Missed the last with which it has missed ResumeTimeout.
	Served, Missed string
}

// Exchange tells the two records of a node whose shape changes.
type Exchange string

// The two records.
const (
	// OldRecord is about to be deleted.
	OldRecord Exchange = "old"
	// NewRecord has taken its place. The jobs and reservations that name the node may not know that yet.
	NewRecord Exchange = "new"
)

const ownerMark = ownPrefix + "pod="

// ownerField is a key=value in the Comment.
type ownerField struct {
	key   string
	value *string
}

// optionalFields are those that are plain text, and are left out while they are empty.
func (o *Owner) optionalFields() []ownerField {
	return []ownerField{
		{"held-on", &o.HeldOn}, {"shape", &o.Shape}, {"replacing", (*string)(&o.Replacing)},
		{"reservations", &o.Reservations}, {"served", &o.Served}, {"missed", &o.Missed},
	}
}

// OwnerIn reads a Comment. The result is zero if the Comment names no owner.
func OwnerIn(comment string) (o Owner) {
	_, text, _ := strings.Cut(comment, ownerMark)
	for field := range strings.FieldsSeq("pod=" + text) {
		key, value, _ := strings.Cut(field, "=")
		switch key {
		case "pod":
			o.Namespace, o.Pod, _ = strings.Cut(value, "/")
		case "uid":
			o.UID = value
		case "node":
			o.Machine = value
		case "stopped":
			o.Stopped = true
		case "hold":
			state, reason, _ := strings.Cut(value, ":")
			o.Hold.State = slurm.ParseNodeState(state)
			o.Hold.Reason, _ = url.QueryUnescape(reason) // Into has escaped it.
		}
		for _, optional := range o.optionalFields() {
			if optional.key == key {
				*optional.value = value
			}
		}
	}
	return o
}

// Into returns a Comment with o as its owner. The text that an admin wrote before the owner stays.
func (o Owner) Into(comment string) string {
	admins, _, _ := strings.Cut(comment, ownerMark)
	comment = strings.TrimSpace(admins) + " " + ownerMark + o.String() + " uid=" + o.UID + " node=" + o.Machine
	for _, optional := range o.optionalFields() {
		if *optional.value != "" {
			comment += " " + optional.key + "=" + *optional.value
		}
	}
	if o.Hold != (Hold{}) {
		comment += " hold=" + o.Hold.State.String() + ":" + url.QueryEscape(o.Hold.Reason)
	}
	if o.Stopped {
		comment += " stopped=true"
	}
	return strings.TrimSpace(comment)
}

// String returns NAMESPACE/NAME.
func (o Owner) String() string { return o.Namespace + "/" + o.Pod }
