package slurmtest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

const baseStates = slurm.Idle | slurm.Allocated | slurm.Mixed | slurm.Down

// shown adds what follows from the node's jobs. A suspended job leaves it IDLE.
func (s *Slurm) shown(name string) slurm.Node {
	node, known := s.nodes[name]
	if known && s.isReserved(name) {
		node.State |= slurm.Reserved
	}
	for _, job := range s.jobs {
		switch {
		case !slices.Contains(job.Nodes, name):
		case job.State == slurm.JobCompleting:
			node.State |= slurm.Completing
		case job.State != slurm.JobSuspended && node.Is(slurm.Idle):
			node.State = node.State&^slurm.Idle | slurm.Allocated
		}
	}
	return node
}

func (s *Slurm) show(args []string) (string, error) {
	var output strings.Builder
	switch {
	case args[0] == "config":
		fmt.Fprintf(&output, "Configuration data as of 1800000000\nAuthType                = auth/munge\nClusterName             = %s\n"+
			"SlurmUser               = %s(64030)\nSlurmdPort              = %d\nSlurmdUser              = root(0)\nSlurmctldHost[0]        = ctl-0(ctl)\n%v\nSlurmctld(primary) at ctl is UP\n", ClusterName, SlurmUser, SlurmdPort, &s.config)
		output.WriteString("ResumeProgram = /bin/true\nSuspendProgram = /bin/true\nSuspendTime = 60 sec\nGresTypes = gpu,shard\nMaxNodeCount = 65536\n")
	case args[0] == "partitions":
	case args[0] == "nodes" && len(s.nodes) == 0:
		output.WriteString("No nodes in the system\n")
	case args[0] == "nodes":
		for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
			printNode(&output, name, s.shown(name))
		}
	case args[0] == "job" && s.job(args[1]) != nil:
		job := s.job(args[1])
		end, limit := job.times()
		fmt.Fprintf(&output, "JobId=%s JobName=a\n   JobState=%s Reason=None\n   RunTime=00:00:01 TimeLimit=%s TimeMin=N/A\n   StartTime=1 EndTime=%d Deadline=N/A\n   NodeList=%s\n\n",
			job.ID, job.State, limit, end.Unix(), cmp.Or(strings.Join(job.Nodes, ","), "(null)"))
	case args[0] != "node" || len(args) != 2:
		return "", errUsage
	default:
		for name := range strings.SplitSeq(args[1], ",") {
			if s.nodes[name] == (slurm.Node{}) {
				return "Node " + name + " not found\n", errors.New("scontrol says: Node " + name + " not found")
			}
			printNode(&output, name, s.shown(name))
		}
	}
	return output.String(), nil
}

func printNode(w *strings.Builder, name string, node slurm.Node) {
	fmt.Fprintf(w, "NodeName=%s Arch=x86_64 CoresPerSocket=1 \n   CPUAlloc=0 CPUEfctv=1 CPUTot=1 CPULoad=0.00\n   AvailableFeatures=(null)\n   ActiveFeatures=(null)\n   Gres=(null)\n", name)
	fmt.Fprintf(w, "   NodeAddr=%s NodeHostName=%s ", node.Address, node.Hostname)
	if node.Port != 0 {
		fmt.Fprintf(w, "Port=%d ", node.Port)
	}
	if node.Version != "" {
		fmt.Fprintf(w, "Version=%s", node.Version)
	}
	state := node.State.String()
	if !node.Is(baseStates) {
		state = strings.TrimSuffix("UNKNOWN+"+state, "+")
	}
	fmt.Fprintf(w, "\n   RealMemory=512 AllocMem=0 FreeMem=N/A Sockets=1 Boards=1\n   State=%s ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A\n   Partitions=all \n", state)
	if node.NextState != 0 {
		fmt.Fprintf(w, "   NextState=%s\n", strings.Replace(node.NextState.String(), "IDLE", "RESUME", 1))
	}
	fmt.Fprintf(w, "   BootTime=None SlurmdStartTime=%s\n   LastBusyTime=%s ResumeAfterTime=None\n   CfgTRES=cpu=1,mem=512M,billing=1\n   AllocTRES=\n   CurrentWatts=0 AveWatts=0\n",
		printTime(node.SlurmdStarted, "None"), printTime(node.LastBusy, "Unknown"))
	for i, line := range strings.FieldsFunc(node.Reason, func(r rune) bool { return r == '\n' }) {
		if i == 0 {
			fmt.Fprintf(w, "   Reason=%s [%s@1800000000]\n", line, cmp.Or(node.ReasonBy, "root"))
		} else {
			fmt.Fprintf(w, "          %s\n", line)
		}
	}
	if node.Comment != "" {
		fmt.Fprintf(w, "   Comment=%s\n", node.Comment)
	}
	w.WriteString("\n")
}

func printTime(t time.Time, none string) string {
	if t.IsZero() {
		return none
	}
	return fmt.Sprint(t.Unix())
}

// times returns the job's end and its time limit.
func (j Job) times() (time.Time, string) {
	if j.End.IsZero() {
		return time.Now().AddDate(1, 0, 0), "UNLIMITED"
	}
	return j.End, "1:00:00"
}

func (s *Slurm) squeue(args []string) (string, error) {
	options := pairs(args)
	if _, noHeader := options["--noheader"]; !noHeader || options["--format"]+options["--Format"] == "" || options["--states"]+options["--jobs"] == "" {
		return "", errUsage
	}
	var output strings.Builder
	for _, job := range s.jobs {
		if job.ID != options["--jobs"] && options["--states"] != "all" && !slices.Contains(strings.Split(options["--states"], ","), string(job.State)) {
			continue
		}
		end, limit := job.times()
		unless := map[bool]string{false: "1", true: "0"}
		short := strings.NewReplacer("%A", job.ID, "%i", job.ID, "%x", job.Excluded, "%T", string(job.State), "%e", printTime(end, "N/A"), "%l", limit, "%N", strings.Join(job.Nodes, ","))
		output.WriteString(short.Replace(options["--format"]))
		long := map[string]string{
			"JobArrayID": job.ID, "JobID": job.ID, "State": string(job.State), "Partition": job.Partition, "NodeList": strings.Join(job.Nodes, ","),
			"PriorityLong": unless[job.Held], "ReqNodes": job.Required, "ExcNodes": job.Excluded, "admin_comment": job.AdminComment,
			"BatchFlag": "1", "Requeue": unless[job.NoRequeue], "NumNodes": "1", "NumCPUs": "1",
		}
		for _, field := range strings.Split(options["--Format"], ",") {
			name, suffix, _ := strings.Cut(field, ":0")
			output.WriteString(cmp.Or(long[name], map[string]string{"admin_comment": "(null)"}[name]) + suffix)
		}
		output.WriteString("\n")
	}
	return output.String(), nil
}

func (s *Slurm) sinfo(name string) string {
	if node, known := s.nodes[name]; known {
		return map[bool]string{false: "0/1/0/1 ", true: "1/0/0/1 "}[s.shown(name).Is(slurm.Allocated)] + cmp.Or(node.Reason, "none") + "\n"
	}
	return ""
}

func pairs(args []string) map[string]string {
	all := map[string]string{}
	for _, arg := range args {
		key, value, _ := strings.Cut(arg, "=")
		all[key] = value
	}
	return all
}
