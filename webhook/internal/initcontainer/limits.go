package initcontainer

import (
	"bytes"
	"errors"
	"slices"
	"text/template/parse"
)

// The limits on one rendering of a template.
const (
	maxOutput = 256 << 10
	maxSteps  = 100_000
)

var errTooLong = errors.New("it writes over 256 KiB or takes over 100,000 steps, which are the limits; shorten its loops")

// limitedOutput ends a rendering at the limits. A step is a write.
type limitedOutput struct {
	bytes.Buffer
	steps int
}

func (o *limitedOutput) Write(data []byte) (int, error) {
	o.steps++
	if o.steps > maxSteps || o.Len()+len(data) > maxOutput {
		return 0, errTooLong
	}
	return o.Buffer.Write(data)
}

// countSteps begins every body with an empty text, so that a loop which prints nothing still writes.
// Package template has no other way to interrupt one.
func countSteps(body *parse.ListNode) {
	if body == nil {
		return
	}
	for _, node := range body.Nodes {
		var branch parse.BranchNode
		switch node := node.(type) {
		case *parse.IfNode:
			branch = node.BranchNode
		case *parse.RangeNode:
			branch = node.BranchNode
		case *parse.WithNode:
			branch = node.BranchNode
		}
		countSteps(branch.List)
		countSteps(branch.ElseList)
	}
	body.Nodes = slices.Insert(body.Nodes, 0, parse.Node(&parse.TextNode{NodeType: parse.NodeText}))
}
