package slurmconfs

import (
	"fmt"
	"strings"
)

// Large returns a slurm.conf in its most costly form: a line for every node.
func Large(nodes int) string {
	var text strings.Builder
	text.WriteString(head)
	for i := range nodes {
		fmt.Fprintf(&text, "NodeName=node%05d NodeAddr=node%05[1]d.compute CPUs=128 RealMemory=1031000 Gres=gpu:h100:8 Feature=h100,rack%d\n", i, i/40)
	}
	fmt.Fprintf(&text, "PartitionName=listed Nodes=node[00000-%05d]\nPartitionName=all Nodes=ALL\n", nodes-1)
	return text.String()
}

// Repeat formats a text with each number from 1 to count.
func Repeat(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i+1)
	}
	return text.String()
}
