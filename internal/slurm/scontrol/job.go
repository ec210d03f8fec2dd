package scontrol

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// allocationLine is what a job has on some of its nodes. The memory is in MiB.
var allocationLine = regexp.MustCompile(`(?m)^ +Nodes=(\S+) CPU_IDs=\S* Mem=(\d+) `)

// MemoryOf returns the bytes that a job has on a node. It is zero where Slurm does not allocate memory.
func (c Cluster) MemoryOf(ctx context.Context, id, node string) (int64, error) {
	name, _, err := c.identify(ctx, id)
	if err != nil {
		return 0, err
	}
	output, err := c(ctx, "scontrol", "--details", "show", "job", name)
	if err != nil {
		return 0, err
	}
	var amounts []int64
	for _, match := range allocationLine.FindAllStringSubmatch(output, -1) {
		mebibytes, numberErr := strconv.ParseInt(match[2], 10, 40)
		if nodes, err := hostlist.Parse(match[1]); err == nil && numberErr == nil && nodes.Contains(node) {
			amounts = append(amounts, mebibytes<<20)
		}
	}
	if len(amounts) == 0 {
		return 0, fmt.Errorf("job %s has nothing on %s", id, node)
	}
	// A job's name or comment can hold such a line too, and must not raise its share.
	return slices.Min(amounts), nil
}

// Cancel ends a job, and adds the reason to its AdminComment first, so that the accounting gets it too.
func (c Cluster) Cancel(ctx context.Context, id, reason string) error {
	name, comment, err := c.identify(ctx, id)
	if err != nil {
		return err
	}
	_, commentErr := c(ctx, "scontrol", "update", "JobId="+name, "AdminComment="+strings.TrimSpace(comment+" "+reason))
	_, err = c(ctx, "scancel", name)
	return errors.Join(commentErr, err)
}

// identify returns the name by which commands find only this job, and its AdminComment.
// One task of an array has the id of the whole array, so a task is named like 12_3.
func (c Cluster) identify(ctx context.Context, id string) (name, comment string, err error) {
	const end = "\x1e"
	output, err := c(ctx, "squeue", "--all", "--noheader", "--states=all", "--jobs="+id, "--Format=JobID:0|,JobArrayID:0|,admin_comment:0"+end)
	if err != nil {
		return "", "", err
	}
	for line := range strings.SplitSeq(output, end+"\n") {
		if fields := strings.SplitN(line, "|", 3); len(fields) == 3 && fields[0] == id {
			return fields[1], strings.TrimSuffix(fields[2], "(null)"), nil
		}
	}
	return "", "", fmt.Errorf("slurmctld has no job %s", id)
}

// HasEnded is false also if Slurm does not say.
func (c Cluster) HasEnded(ctx context.Context, id string) bool {
	output, err := c(ctx, "squeue", "--all", "--noheader", "--states=PENDING,RUNNING,SUSPENDED,CONFIGURING", "--jobs="+id, "--format=%A")
	if err != nil {
		return strings.Contains(err.Error(), "Invalid job id specified")
	}
	return strings.TrimSpace(output) == ""
}
