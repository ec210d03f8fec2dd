package slurm

import (
	"cmp"
	"strings"
)

// Owner is the Pod that a node's record belongs to. It is kept at the end of the
// record's Comment, as "slurmgate: pod=NAMESPACE/NAME uid=UID node=MACHINE".
type Owner struct {
	Namespace, Pod, UID string
	// Machine is the Kubernetes Node.
	Machine string
	// HeldOn is another machine, if the node's hold was set while an earlier Pod ran there.
	HeldOn string
	// Shape is the digest of what an elastic worker's node was declared with.
	Shape string
}

const ownerMark = OwnPrefix + "pod="

// Owner is zero for a record that has none.
func (n Node) Owner() (o Owner) {
	_, text, _ := strings.Cut(n.Comment, ownerMark)
	for field := range strings.FieldsSeq("pod=" + text) {
		switch key, value, _ := strings.Cut(field, "="); key {
		case "pod":
			o.Namespace, o.Pod, _ = strings.Cut(value, "/")
		case "uid":
			o.UID = value
		case "node":
			o.Machine = value
		case "held-on":
			o.HeldOn = value
		case "shape":
			o.Shape = value
		}
	}
	return o
}

// CommentWith returns the node's Comment with a new owner. What an admin wrote before the owner stays, and so does the shape.
func (n Node) CommentWith(o Owner) string {
	admins, _, _ := strings.Cut(n.Comment, ownerMark)
	comment := strings.TrimSpace(admins) + " " + ownerMark + o.String() + " uid=" + o.UID + " node=" + o.Machine
	if o.HeldOn != "" {
		comment += " held-on=" + o.HeldOn
	}
	if shape := cmp.Or(o.Shape, n.Owner().Shape); shape != "" {
		comment += " shape=" + shape
	}
	return strings.TrimSpace(comment)
}

// String returns NAMESPACE/NAME.
func (o Owner) String() string { return o.Namespace + "/" + o.Pod }

// Inheriting returns o as the owner of a hold that the previous owner's node had.
func (o Owner) Inheriting(previous Owner) Owner {
	o.HeldOn = previous.HeldOn
	if o.HeldOn == "" {
		o.HeldOn = previous.Machine
	}
	if o.HeldOn == o.Machine {
		o.HeldOn = ""
	}
	return o
}
