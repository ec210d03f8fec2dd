package scontrol

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// Queue returns the jobs, the partitions and the dynamic nodes, also those that are hidden.
func (c Cluster) Queue(ctx context.Context) (q slurm.Queue, err error) {
	if q.Partitions, err = c.partitions(ctx); err != nil {
		return slurm.Queue{}, err
	}
	if q.DynamicNodes, err = c.dynamicNodes(ctx); err != nil {
		return slurm.Queue{}, err
	}
	// The jobs change fastest, so they are read last.
	if q.Jobs, q.Records, err = c.queuedJobs(ctx); err != nil {
		return slurm.Queue{}, err
	}
	return q, nil
}

// SetPartitionState changes a partition until the next reconfigure, or for longer if ReconfigFlags says so.
func (c Cluster) SetPartitionState(ctx context.Context, name string, state slurm.PartitionState) error {
	_, err := c(ctx, "scontrol", "update", "PartitionName="+name, "State="+string(state))
	return err
}

// DeletePartition also takes the partition out of each job that has others. Slurm refuses while a job or a reservation is in it.
func (c Cluster) DeletePartition(ctx context.Context, name string) error {
	_, err := c(ctx, "scontrol", "delete", "PartitionName="+name)
	return err
}

var partitionLine = regexp.MustCompile(`(?m)^PartitionName=(.*?) AllowGroups=.* State=(\w+) `)

func (c Cluster) partitions(ctx context.Context) (map[string]slurm.Partition, error) {
	output, err := c(ctx, "scontrol", "--all", "--oneliner", "show", "partitions")
	all := map[string]slurm.Partition{}
	if strings.HasPrefix(output, "No partitions in the system") {
		return all, nil
	}
	for _, match := range partitionLine.FindAllStringSubmatch(output, -1) {
		all[match[1]] = slurm.Partition{Name: match[1], State: slurm.PartitionState(match[2])}
	}
	if err == nil && len(all) == 0 {
		err = fmt.Errorf("scontrol shows no partition: %.200q", output)
	}
	return all, err
}

var coresPerSocket = regexp.MustCompile(`^.* CoresPerSocket=(\d+)`)

func (c Cluster) dynamicNodes(ctx context.Context) (map[string]slurm.Hardware, error) {
	output, err := c(ctx, "scontrol", "--all", "show", "nodes")
	all := map[string]slurm.Hardware{}
	if strings.HasPrefix(output, "No nodes in the system") {
		return all, nil
	}
	for _, record := range splitNodes(output) {
		name, _, _ := strings.Cut(record, " ")
		fields, cores := fieldsOf(record), coresPerSocket.FindStringSubmatch(record)
		if cores != nil && slurm.ParseNodeState(strings.Split(fields["State"], "+")...)&slurm.Dynamic != 0 {
			all[name] = slurm.Hardware{
				CPUs: count(fields["CPUTot"]), Cores: count(fields["Sockets"]) * count(cores[1]), MemoryMiB: count(fields["RealMemory"]),
				Features: orEmpty(fields["AvailableFeatures"]), Gres: orEmpty(fields["Gres"]),
			}
		}
	}
	return all, err
}

// jobFields are those of squeue's --Format that a QueuedJob is made from.
// It leaves a field that it does not know empty, as 22.05 does ExcNodes.
var jobFields = []string{
	"JobArrayID", "State", "Partition", "NodeList", "ReqNodes", "ExcNodes", "NumNodes", "NumCPUs", "MinCPUs", "MinMemory", "tres-alloc",
	"Feature", "Licenses", "tres-per-node", "tres-per-job", "tres-per-socket", "tres-per-task", "OverSubscribe", "Exclusive", "AssocID",
}

var endedStates = []string{"BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "TIMEOUT"}

func (c Cluster) queuedJobs(ctx context.Context) (jobs []slurm.QueuedJob, records int, err error) {
	// Users write some of the fields, so each ends with a mark that they cannot know.
	mark := "|" + rand.Text()[:8]
	output, err := c(ctx, "squeue", "--all", "--noheader", "--noconvert", "--states=all", "--Format="+strings.Join(jobFields, ":0"+mark+",")+":0"+mark+mark)
	if err != nil {
		return nil, 0, err
	}
	field := map[string]string{}
	for output != "" {
		for _, name := range jobFields {
			value, rest, found := strings.Cut(output, mark)
			if !found {
				return nil, 0, fmt.Errorf("squeue printed %.200q in place of a job's %s", output, name)
			}
			field[name], output = orEmpty(value), rest
		}
		var whole bool
		if output, whole = strings.CutPrefix(output, mark+"\n"); !whole {
			return nil, 0, fmt.Errorf("squeue printed %.200q after the job %.80s", output, field["JobArrayID"])
		}
		records += countTasks(field["JobArrayID"])
		if slices.Contains(endedStates, field["State"]) {
			continue
		}
		job, err := parseJob(field)
		if err != nil {
			return nil, 0, err
		}
		jobs = append(jobs, job)
	}
	return jobs, records, nil
}

func parseJob(field map[string]string) (job slurm.QueuedJob, err error) {
	job = slurm.QueuedJob{
		ID: field["JobArrayID"], State: slurm.JobState(field["State"]), HasAssociation: count(field["AssocID"]) != 0,
		// Only newer releases have the field Exclusive. Their OverSubscribe is NO for most jobs.
		WholeNodes: field["Exclusive"] == "NODE" || field["Exclusive"] == "TOPO" || field["Exclusive"] == "" && field["OverSubscribe"] == "NO",
		Request: slurm.Request{
			Partitions: field["Partition"], NodeCount: count(field["NumNodes"]), CPUs: count(field["NumCPUs"]), CPUsPerNode: count(field["MinCPUs"]),
			MemoryMiBPerNode: count(field["MinMemory"]) >> 20, Constraint: field["Feature"], Licenses: field["Licenses"],
			GresPerNode: onlyGres(field["tres-per-node"]), Gres: onlyGres(field["tres-per-job"], field["tres-per-socket"], field["tres-per-task"]),
		},
	}
	// scontrol and scancel do not take an array's limit of running tasks, as in 12_[3-9%2].
	if id, _, throttled := strings.Cut(job.ID, "%"); throttled {
		job.ID = id + "]"
	}
	// squeue does not say whether MinMemory is for a node or for a CPU. The total does, although it is rounded.
	_, total, _ := strings.Cut(field["tres-alloc"], ",mem=")
	total, _, _ = strings.Cut(total, ",")
	if count(total)>>20 > job.MemoryMiBPerNode*job.NodeCount*101/100 {
		job.MemoryMiBPerNode *= max(job.CPUsPerNode, 1)
	}
	job.Required, _ = hostlist.Parse(field["ReqNodes"]) // Text that is no hostlist names no node.
	job.Excluded, _ = hostlist.Parse(field["ExcNodes"])
	if job.Nodes, err = hostlist.Parse(field["NodeList"]); err != nil {
		return job, fmt.Errorf("the nodes of job %s: %w", job.ID, err)
	}
	return job, nil
}

// onlyGres joins lists, without such items as cpu=2.
func onlyGres(lists ...string) string {
	return strings.Join(slices.DeleteFunc(slurm.SplitList(strings.Join(lists, ",")), func(item string) bool { return !strings.HasPrefix(item, "gres") }), ",")
}

// countTasks returns how many jobs an ID like 12_[1,3-9:2%4] stands for.
func countTasks(id string) (tasks int) {
	_, list, isArray := strings.Cut(strings.TrimSuffix(id, "]"), "_[")
	if !isArray {
		return 1
	}
	list, _, _ = strings.Cut(list, "%")
	for item := range strings.SplitSeq(list, ",") {
		span, step, _ := strings.Cut(item, ":")
		first, last, _ := strings.Cut(span, "-")
		every, _ := strconv.Atoi(step) // Most spans have no step.
		tasks += 1 + int(max(count(last)-count(first), 0))/max(every, 1)
	}
	return tasks
}

// count is zero for what is not a number.
func count(text string) int64 {
	number, _ := slurm.ParseCount(text)
	return number
}

// orEmpty drops Slurm's words for no value.
func orEmpty(value string) string {
	if value == "(null)" || value == "N/A" {
		return ""
	}
	return value
}
