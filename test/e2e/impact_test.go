package e2e

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm/impact"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// impactConf is a small cluster. @dir is its directory, and @port begins its ports.
// The partition spare and its node are for a job that shows when Slurm has caught up.
const impactConf = `ClusterName=lab
SlurmctldHost=localhost
SlurmctldPort=@port0
SlurmdPort=@port9
SlurmUser=root
StateSaveLocation=@dir/state
SlurmdSpoolDir=@dir/spool-%n
SlurmctldPidFile=@dir/slurmctld.pid
SlurmdPidFile=@dir/%n.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
MessageTimeout=30
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=10
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
GresTypes=gpu,disk
Licenses=cad:4,cfd:4
NodeName=DEFAULT CPUs=8 RealMemory=1000
NodeName=n1 NodeAddr=127.0.0.1 Port=@port1 Features=red,big Gres=gpu:k1:2,disk:10
NodeName=n2 NodeAddr=127.0.0.1 Port=@port2 Features=blue
NodeName=n3 NodeAddr=127.0.0.1 Port=@port3
NodeSet=blues Feature=blue
PartitionName=a Nodes=n[1-2] Default=YES
PartitionName=b Nodes=blues Hidden=YES
PartitionName=spare Nodes=n3
#more
`

const impactGres = `NodeName=n1 Name=gpu Type=k1 File=/dev/null
NodeName=n1 Name=gpu Type=k1 File=/dev/zero
NodeName=n1 Name=disk Count=10
`

// editCase is an edit, and jobs that it may cost.
type editCase struct {
	name string
	// since is the first release that has what the case needs.
	since lint.Release
	// setup and edit are pairs of old and new text, for all files. setup makes the files that the cluster starts with.
	setup, edit []string
	// prepare is a script that runs before the jobs are submitted.
	prepare string
	// jobs has sbatch's arguments by the job's name. That begins with run, suspend or wait, and ends with ! if the job is lost.
	// It ends with ? if that depends on the release.
	jobs map[string]string
	// someOf is set if Slurm picks among the jobs that are named.
	someOf bool
	// drains is set if n1 keeps its slurmd through a restart of the workers, as a Pod does while its jobs run.
	drains bool
}

const dynamicNode = `slurmd -D -Z -N d1 --conf "CPUs=4 RealMemory=500 Feature=blue,dyn" >>log-d1 2>&1 </dev/null &
echo $! >d1.pid
await sh -c 'sinfo -h -n d1 -t idle -o %n | grep -q .'`

var editCases = []editCase{
	{
		name: "ordinary edits",
		edit: []string{
			"#more", "PartitionName=c Nodes=ALL\nSlurmctldDebug=debug\nPriorityType=priority/multifactor\nMaxJobCount=500\nKillWait=9\nPreemptType=preempt/partition_prio\nPreemptMode=REQUEUE",
			"Features=blue", "Features=blue,new Weight=5", "Default=YES", "Default=YES MaxTime=60", "cad:4", "cad:9", "Nodes=blues", "Nodes=blues,n1",
		},
		jobs: map[string]string{"run": "-N2 -L cad:2", "run-gpu": "--gres=gpu:1", "suspend": "-p b", "wait": "-p a,b -C blue", "wait-array": "-a 1-3%2"},
	},
	{
		name: "a node is added", edit: []string{"NodeName=n1 NodeAddr", "NodeName=n0 NodeAddr=127.0.0.1 Port=@port4 CPUs=2\nNodeName=n1 NodeAddr"},
		jobs: map[string]string{"run": "-N2", "run-gpu": "--gres=gpu:1", "wait": "-w n2"},
	},
	{
		name: "a hidden partition is renamed", edit: []string{"PartitionName=b", "PartitionName=c"},
		jobs: map[string]string{
			"run!": "-p b", "suspend!": "-p b", "wait!": "-p b", "wait-array!": "-p b -a 1-3%2", "wait-parts!": "-p b : -p b", "run": "-w n2", "wait": "",
			"wait-either?": "-p a,b",
		},
	},
	{
		name: "a partition goes that a running job could have used", edit: []string{"PartitionName=b", "#"},
		jobs: map[string]string{"run": "-p a,b -w n1", "suspend": "-p b,a -C red", "wait": ""},
	},
	{
		name: "a partition keeps only a node that a job excludes", since: 2311, edit: []string{"n[1-2]", "n2"},
		jobs: map[string]string{"wait!": "-x n2", "wait": "-x n1"},
	},
	{
		name: "a partition was made with scontrol", prepare: "scontrol create PartitionName=made Nodes=n1", edit: []string{"#more", "KillWait=9"},
		jobs: map[string]string{"run!": "-p made", "wait!": "-p made", "run": ""},
	},
	{
		name: "a node is removed", edit: []string{"NodeName=n1 NodeAddr", "#", "n[1-2]", "n2"},
		jobs: map[string]string{
			"run!": "-w n1", "run-both!": "-N2", "suspend!": "-C red", "wait-named!": "-w n1", "wait-two!": "-N2",
			"run": "-x n1", "wait": "",
		},
	},
	{
		name: "a node leaves a partition", edit: []string{"n[1-2]", "n2"},
		jobs: map[string]string{
			"run": "-w n1", "wait": "", "wait-named!": "-w n1", "wait-cpus!": "-n 12", "wait-gpu!": "--gpus=1", "wait-red!": "-C red", "wait-any": "-C 'red|blue'",
		},
	},
	{
		name: "features change, and with them a NodeSet", edit: []string{"Features=red,big", "Features=red,blue", "Features=blue", "Features=big"},
		jobs: map[string]string{
			"run": "-C 'red&big'", "run-set": "-p b", "wait-both!": "-C 'red&big'", "wait-named!": "-p b -w n2", "wait-set": "-p b", "wait-one": "-C '(red&big)|blue'",
		},
	},
	{
		name: "a feature goes", edit: []string{"Features=red,big", "Features=big"},
		jobs: map[string]string{"run": "-C red", "wait!": "-C red", "wait-any?": "-C 'red|blue'", "wait": "--prefer=big"},
	},
	{
		name: "a node gains cores", edit: []string{"Features=blue", "Features=blue CPUs=16"},
		jobs: map[string]string{"run!": "-w n2", "suspend!": "-w n2", "run": "-w n1", "wait": "-w n2"},
	},
	{
		name: "a node keeps its cores, and loses memory", edit: []string{"Features=blue", "Features=blue Sockets=2 CoresPerSocket=4 RealMemory=300"},
		jobs: map[string]string{"run": "-p b --mem=400", "wait": "-p b --mem=200", "wait!": "-p b --mem=400", "wait-cpu!": "-p b -c4 --mem-per-cpu=100"},
	},
	{
		name: "a node gains threads", edit: []string{"Features=blue", "Features=blue CPUs=16 ThreadsPerCore=2"},
		jobs: map[string]string{"run": "-w n2", "wait": "-w n2"},
	},
	{
		name: "a node gets another port", since: 2311, edit: []string{"NodeName=n2 NodeAddr=127.0.0.1 Port=@port2", "NodeName=n2 NodeAddr=127.0.0.1 Port=@port5"},
		jobs: map[string]string{"run!": "-w n2", "run": "-w n1"},
	},
	{
		name: "nodes are set down", edit: []string{"Features=blue", "Features=blue State=DOWN", "#more", "DownNodes=n1 Reason=fan"},
		jobs: map[string]string{"run!": "-w n2", "run-listed!": "-w n1"},
	},
	{
		name: "a node is drained, and one is for the future", edit: []string{"Features=blue", "Features=blue State=FUTURE", "#more", "DownNodes=n1 State=DRAIN Reason=fan"},
		jobs: map[string]string{"run-future": "-w n2", "wait": "-w n2", "run": "-w n1"},
	},
	{
		name: "a node gains a GPU", edit: []string{"gpu:k1:2", "gpu:k1:3", "NodeName=n1 Name=disk", "NodeName=n1 Name=gpu Type=k1 File=/dev/full\nNodeName=n1 Name=disk"},
		jobs: map[string]string{"run!": "--gres=gpu:1", "run-job!": "--gpus=1", "run": "-w n1", "run-disk": "--gres=disk:1", "wait": "--gres=gpu:2"},
	},
	{
		name: "a node that one job has to itself loses a GPU", edit: []string{"gpu:k1:2", "gpu:k1:1", "NodeName=n1 Name=gpu Type=k1 File=/dev/zero", ""},
		jobs: map[string]string{"run!": "-w n1 --exclusive", "run": "-w n2 --exclusive", "wait!": "--gres=gpu:2"},
	},
	{
		name: "GPUs get another type", edit: []string{"k1", "k2"},
		jobs: map[string]string{"run?": "--gres=gpu:k1:1", "run-any?": "--gres=gpu:1", "wait!": "--gres=gpu:k1:1", "run": "-w n1"},
	},
	{
		name: "a counted resource shrinks", edit: []string{"disk:10", "disk:5", "Count=10", "Count=5"},
		jobs: map[string]string{"run": "--gres=disk:2", "run-gpu": "--gres=gpu:1", "wait!": "--gres=disk:8"},
	},
	{
		name: "gres.conf names another device", edit: []string{"/dev/zero", "/dev/full"},
		jobs: map[string]string{"run": "--gres=gpu:2", "wait": "--gres=gpu:2"},
	},
	{
		name: "GPUs leave GresTypes", edit: []string{"gpu,disk", "disk", "gpu:k1:2,", "", "NodeName=n1 Name=gpu", "#"},
		jobs: map[string]string{"run": "--gres=gpu:1", "wait!": "--gres=gpu:1", "wait": ""},
	},
	{
		name: "a license shrinks, and one goes", edit: []string{"cad:4,cfd:4", "cad:2"},
		jobs: map[string]string{"run": "-L cad:3", "run-gone": "-L cfd", "wait!": "-L cad:3", "wait": "-L cad:2", "wait-gone": "-L cfd:2"},
	},
	{
		name: "MaxNodeCount has no room for a dynamic node", setup: []string{"#more", "MaxNodeCount=9\nTreeWidth=65533"}, edit: []string{"MaxNodeCount=9", "MaxNodeCount=3"},
		prepare: dynamicNode, jobs: map[string]string{"run!": "-p b -w d1", "wait!": "-p b -w d1", "run": "", "wait": ""},
	},
	{
		name: "a dynamic node leaves a NodeSet", setup: []string{"#more", "MaxNodeCount=9\nTreeWidth=65533"}, edit: []string{"MaxNodeCount=9", "MaxNodeCount=4", "blues Feature=blue", "blues Nodes=n2"},
		prepare: dynamicNode, jobs: map[string]string{"run": "-p b -w d1", "wait!": "-p b -C dyn", "wait": "-p b"},
	},
	{
		name: "MaxJobCount is below the queue", edit: []string{"#more", "MaxJobCount=4"}, someOf: true,
		jobs: map[string]string{"wait-a?": "-a 1-4", "wait-b?": "", "wait-c?": ""},
	},
	{
		name: "MaxArraySize is below an array", edit: []string{"#more", "MaxArraySize=3"},
		jobs: map[string]string{"wait": "-a 2,5-6", "run": "-a 7"},
	},
	{
		name: "SelectTypeParameters and ProctrackType change", edit: []string{"CR_Core_Memory", "CR_CPU", "linuxproc", "pgid"},
		jobs: map[string]string{"run": "-N2", "suspend": "", "wait": "--mem=100"},
	},
	{
		name: "switches join all nodes", edit: []string{"#more", "TopologyPlugin=topology/tree", "#switches", "SwitchName=s1 Nodes=n[2-3]\nSwitchName=s2 Nodes=n1\nSwitchName=top Switches=s[1-2]"},
		jobs: map[string]string{"run": "-N2", "wait": "-N2"},
	},
	{
		name: "switches part the nodes", edit: []string{"#more", "TopologyPlugin=topology/tree", "#switches", "SwitchName=s1 Nodes=n[2-3]\nSwitchName=s2 Nodes=n1"},
		jobs: map[string]string{"run": "-N2", "wait!": "-N2", "wait": "-w n1"},
	},
	{
		name: "no switch has a node", edit: []string{"#more", "TopologyPlugin=topology/tree", "#switches", "SwitchName=s1 Nodes=n[2-3]"},
		jobs: map[string]string{"run": "-w n1", "wait-two!": "-N2", "wait-named!": "-w n1", "wait-red!": "-C red", "wait": ""},
	},
	{name: "StateSaveLocation", edit: []string{"@dir/state", "@dir/other"}, jobs: map[string]string{"run!": "", "wait!": ""}},
	{name: "ClusterName", edit: []string{"ClusterName=lab", "ClusterName=other"}, jobs: map[string]string{"run": "", "wait": ""}},
	{name: "SlurmdSpoolDir", drains: true, edit: []string{"spool-", "other-"}, jobs: map[string]string{"run": "-w n1", "wait": "-p b"}},
	{name: "SlurmctldPort", drains: true, edit: []string{"@port0", "@port6"}, jobs: map[string]string{"run!": "-w n1", "wait": "-p b"}},
	{name: "SlurmdPort", drains: true, setup: []string{" Port=@port1", ""}, edit: []string{"@port9", "@port6"}, jobs: map[string]string{"run!": "-w n1", "wait": "-p b"}},
	{name: "the controller gets another name, and keeps its address", edit: []string{"SlurmctldHost=localhost", "SlurmctldHost=ctl(localhost)"}, jobs: map[string]string{"run": "", "wait": ""}},
	{name: "SlurmUser", drains: true, edit: []string{"SlurmUser=root", "SlurmUser=slurm"}, jobs: map[string]string{"run!": "-w n1", "wait": "-p b"}},
	{name: "AuthType", drains: true, since: 2311, edit: []string{"#more", "AuthType=auth/slurm\nCredType=cred/slurm"}, jobs: map[string]string{"run!": "-w n1", "wait": "-p b"}},
	{name: "CredType", drains: true, since: 2311, edit: []string{"#more", "CredType=cred/none"}, jobs: map[string]string{"run-step!": "-w n1", "wait": "-p b"}},
	{
		name: "SelectType becomes linear", edit: []string{"cons_tres", "linear", "CR_Core_Memory", "CR_Memory"},
		jobs: map[string]string{"run": "-w n2", "wait": "-p b", "run-gpus!": "--gpus=1", "wait-gpus!": "--gpus=1"},
	},
	{
		name: "SelectType becomes cons_tres", setup: []string{"cons_tres", "linear", "CR_Core_Memory", "CR_Memory"}, edit: []string{"linear", "cons_tres", "CR_Memory", "CR_Core_Memory"},
		jobs: map[string]string{"run": "-w n1", "wait": "-p b"},
	},
}

// impactShell begins each script of a case.
const impactShell = `mkdir -p @dir; cd @dir
export SLURM_CONF=@dir/slurm.conf SLURM_BITSTR_LEN=0
await() {
	end=$(($(date +%s) + 90))
	while [ $(date +%s) -lt $end ]; do "$@" >/dev/null 2>&1 && return; sleep 0.4; done
	echo "waited in vain for: $*"; list; tail -n 6 log-*; exit 1
} >&2
list() { squeue --all --noheader --states=all --Format='Name:0 ,State:0 ,RestartCnt:0 ,JobArrayID:0 ,Reason:0'; }
all_are() { ! list | grep -E "^($1) " | grep -qv " $2 "; }
is_gone() { ! grep -qs '^State:.[^Z]' /proc/$1/status; }
stop() { pid=$(cat $1.pid); kill $pid 2>/dev/null || true; await is_gone $pid; }
start_controller() {
	mkdir -p state other; chown -R slurm state other; chmod 777 .; rm -f state/clustername slurmctld.pid
	slurmctld -D >>log-ctld 2>&1 </dev/null &
	await sh -c 'grep -q "Running as primary" log-ctld'; mv log-ctld log-ctld-$!
}
start_workers() { for node; do slurmd -D -N $node >>log-$node 2>&1 </dev/null & echo $! >$node.pid; done; }
`

// impactCluster is one case's Slurm, among others on the same host.
type impactCluster struct {
	t     *testing.T
	shell func(script string) (string, error)
	// own fills in the directory and the ports.
	own *strings.Replacer
}

func (c impactCluster) run(script string) string {
	c.t.Helper()
	output, err := c.shell(c.own.Replace(impactShell + script))
	expect.NoError(c.t, err)
	return output
}

// command is a scontrol.Cluster.
func (c impactCluster) command(_ context.Context, program string, args ...string) (string, error) {
	output, err := c.shell(c.own.Replace(impactShell) + program + " '" + strings.Join(args, "' '") + "'; echo .")
	return strings.TrimSuffix(strings.TrimSpace(output), "."), err
}

// config returns the files after each of the lists of replacements, and a script that writes them.
func (c impactCluster) config(release lint.Release, edits ...[]string) (impact.Config, string) {
	files := map[string]string{"slurm.conf": impactConf, "gres.conf": impactGres, "topology.conf": "#switches\n", "cgroup.conf": "CgroupPlugin=disabled\n"}
	if release == 2205 {
		files["cgroup.conf"] = "CgroupPlugin=cgroup/v1\n" // It cannot be disabled, but nothing here uses it.
	}
	script := ""
	for name, text := range files {
		for _, pairs := range edits {
			text = strings.NewReplacer(pairs...).Replace(text)
		}
		files[name] = c.own.Replace(text)
		script += "cat >" + name + " <<'END'\n" + files[name] + "END\n"
	}
	return impact.Config{Path: "/etc/slurm/slurm.conf", Open: func(name string) (io.ReadCloser, error) {
		if text, exists := files[path.Base(name)]; exists {
			return io.NopCloser(strings.NewReader(text)), nil
		}
		return nil, fs.ErrNotExist
	}}, script
}

// submit starts the cluster with its jobs. It returns each job's name by its ID.
func (c impactCluster) submit(each editCase, files string) map[string]string {
	script := files + `(umask 077; printf %064d 0 >slurm.key)
start_controller; start_workers n1 n2 n3
await sh -c '[ $(sinfo -a -h -N -t idle -o %N | sort -u | wc -l) = 3 ]'
flock -o gate sh -c 'echo $$ >gate.pid; exec sleep 600' >/dev/null 2>&1 </dev/null &
await test -s gate.pid
` + each.prepare + "\n"
	for _, name := range slices.Sorted(maps.Keys(each.jobs)) {
		// A job fails if it is not given the GPU that it asks for.
		body, options := "flock -s gate true", "-t 30 -o /dev/null -J '"+name+"' "
		if strings.Contains(each.jobs[name], "gpu") {
			body = `test -n "$CUDA_VISIBLE_DEVICES" && ` + body
		}
		if strings.Contains(name, "step") {
			body += " && srun true"
		}
		if strings.HasPrefix(name, "wait") {
			options += "--hold "
		}
		script += fmt.Sprintf("sbatch --wrap '%s' %s%s >/dev/null\n", body, options, strings.ReplaceAll(each.jobs[name], ": ", ": "+options))
	}
	names := map[string]string{}
	for line := range strings.Lines(c.run(script + `await all_are '(run|suspend)[^ ]*' RUNNING
list | awk '/^suspend/ {print $4}' | xargs -r -n1 scontrol suspend
list`)) {
		fields := strings.Fields(line)
		names[strings.Replace(fields[3], "%2", "", 1)] = fields[0]
	}
	return names
}

// apply puts the files into effect, and lets the jobs end. It returns the names of those that did so at their first try, and the queue.
func (c impactCluster) apply(each editCase, edit impact.Edit, release lint.Release, files string, spared []string) (completed map[string]bool, queue string) {
	script := files + "scontrol reconfigure\n"
	switch restart, needed := edit.Restart(); {
	case restart.Workers:
		nodes := "n1 n2 n3"
		if each.drains {
			nodes = "n2 n3"
		}
		script = "stop slurmctld; for node in " + nodes + "; do stop $node; done\n" + files + "start_controller; start_workers " + nodes + "\n"
	case needed:
		script = "stop slurmctld\n" + files + "start_controller\n"
	case release < 2311:
		script += "stop slurmctld; start_controller\n" // Later releases start anew at a reconfigure.
	}
	pattern := strings.NewReplacer("?", `\?`).Replace(strings.Join(spared, "|"))
	script += "last() { sbatch -p spare -J $1 -o /dev/null --wrap true >/dev/null; await all_are $1 COMPLETED; }\n"
	if each.someOf {
		// The queue is full, and takes no more jobs. All that Slurm has kept will run.
		script, pattern = script+"last() { :; }\n", "[^ ]*"
	}
	queue = c.run(script + `await squeue
last first
list | awk '$2 == "SUSPENDED" {print $4}' | xargs -r -n1 scontrol resume || true
list | awk '$2 == "PENDING" {sub(/[_+].*/, "", $4); print $4}' | xargs -r -n1 scontrol release || true
stop gate
await all_are '` + pattern + `' COMPLETED
last second
list`)
	completed = map[string]bool{}
	for line := range strings.Lines(queue) {
		fields := strings.Fields(line)
		earlier, seen := completed[fields[0]]
		completed[fields[0]] = (earlier || !seen) && fields[1] == "COMPLETED" && fields[2] == "0"
	}
	return completed, queue
}

func (c impactCluster) try(each editCase, release lint.Release) {
	defer c.run("for file in *.pid; do kill -KILL $(cat $file) 2>/dev/null || true; done")
	before, oldFiles := c.config(release, each.setup)
	after, newFiles := c.config(release, each.setup, each.edit)
	names, edit := c.submit(each, oldFiles), impact.Of(before, after, release)
	q, err := scontrol.Cluster(c.command).Queue(c.t.Context())
	expect.NoError(c.t, err)
	named := map[string]bool{}
	for _, conflict := range edit.Conflicts(q) {
		c.t.Log(conflict)
		for _, id := range conflict.Jobs {
			named[cmp.Or(names[id], id)] = true
		}
	}
	spared := slices.DeleteFunc(slices.Collect(maps.Keys(each.jobs)), func(name string) bool { return named[name] })
	for _, name := range edit.Removes(q) {
		if err := scontrol.Cluster(c.command).DeletePartition(c.t.Context(), name); err != nil && len(named) == 0 {
			c.t.Error(err)
		}
	}
	completed, queue := c.apply(each, edit, release, newFiles, spared)
	lostAny := false
	for name := range each.jobs {
		lost := !completed[name]
		lostAny = lostAny || lost
		if lost != named[name] && (lost || !each.someOf) || !strings.HasSuffix(name, "?") && lost != strings.HasSuffix(name, "!") {
			c.t.Errorf("%s: lost is %v, and named is %v. Slurm has:\n%s", name, lost, named[name], queue)
		}
	}
	expect.Equal(c.t, "whether a job is lost", lostAny, len(named) > 0)
}

// tryEdits gives each case a cluster of its own on one host. The cases mostly wait, so several run at once.
func tryEdits(t *testing.T, shell func(script string) (string, error)) {
	version, err := shell("slurmctld -V")
	expect.NoError(t, err)
	release, err := lint.ParseRelease(version)
	expect.NoError(t, err)
	var cases sync.WaitGroup
	slots := make(chan struct{}, 8)
	for i, each := range editCases {
		if release < each.since {
			continue
		}
		slots <- struct{}{}
		cases.Go(func() {
			defer func() { <-slots }()
			t.Run(each.name, func(t *testing.T) {
				impactCluster{t, shell, strings.NewReplacer("@dir", fmt.Sprint("/tmp/case", i), "@port", fmt.Sprint(2000+i))}.try(each, release)
			})
		})
	}
	cases.Wait()
}

func TestRealControllersLoseJustTheJobsThatAreNamed(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		n := newNamespace(t)
		n.slurmHost("ctl", suite)
		tryEdits(t, func(script string) (string, error) {
			return n.try(script, "exec --stdin --container=main ctl -- sh -es")
		})
	})
}
