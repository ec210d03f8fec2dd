package e2e

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/devices"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/gpuworkers"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

const runSlurmd = "command: [" + api.RunSlurmdPath + "]"

func TestSlurmIsToldThePodsHardware(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		// The flag makes slurmd log each GPU.
		s := newSite(t, "hardware", suite, sandbox.H100Node).start(0, "DebugFlags=Gres")
		defer s.stop()
		table := gpuworkers.Cases
		if suite == sandbox.Slurm2205 {
			table = table[:1]
		}
		for cases := range slices.Chunk(table, 5) {
			for _, c := range cases {
				s.startSimulatedWorker(c.Name, c, "exec "+api.RunSlurmdPath)
			}
			for _, c := range cases {
				t.Run(c.Name, func(t *testing.T) { s.in(t).hasHardware(c.Name, c) })
			}
		}
		t.Run("a cpuset", func(t *testing.T) { s.in(t).bindInACpuset() })
		t.Run("a resource claim", func(t *testing.T) { s.in(t).claimAGPU() })
		if suite != sandbox.Slurm2205 {
			t.Run("AutoDetect", func(t *testing.T) { s.in(t).autoDetect() })
		}
	})
}

// startSimulatedWorker starts a Pod that puts a case's files in place of its own. The sandbox's
// Nodes have neither its CPUs nor its GPUs, so the Pod brings the facts that the relay's code works out for it.
func (s site) startSimulatedWorker(name string, c gpuworkers.Case, command string) {
	s.t.Helper()
	root := box.Dir() + "/hosts/" + s.name + "/" + name
	facts, err := c.Write(root)
	expect.NoError(s.t, err)
	expect.NoError(s.t, os.WriteFile(root+"/busybox", []byte(expect.ReadFile(s.t, "/bin/busybox")), 0o755))
	var env []string
	for _, variable := range []string{gpuworkers.TwoSockets, api.NodeConfVariable + "=" + facts.NodeConf, api.GPUsVariable + "=" + facts.GPUs, c.Env} {
		if name, value, ok := strings.Cut(variable, "="); ok {
			env = append(env, fmt.Sprintf("{name: %s, value: %q}", name, value))
		}
	}
	script := "for dir in /proc/driver /sys/bus/pci /sys/class; do test ! -d /host$dir || /host/busybox mount --bind /host$dir $dir; done; " +
		"for file in $(cd /host; find dev -type f -printf '%i %p\\n' | sort -n | cut -d' ' -f2); do mkdir -p /${file%/*}; ln -s /dev/null /$file; done; " + command
	// The agent would look at the devices while the script makes them.
	s.apply(podYAML(name, bareWorker(s.auth)+"slurm.node-facts: 'false', slurm.health: 'false'",
		fmt.Sprintf("image: %s, command: [sh, -ec, %q], env: [%s], securityContext: {capabilities: {add: [SYS_ADMIN]}}, volumeMounts: [{name: host, mountPath: /host}]",
			s.suite.Image(), script, strings.Join(env, ", ")),
		fmt.Sprintf("volumes: [{name: host, hostPath: {path: %q}}]", root)))
}

var (
	loggedGPU = regexp.MustCompile(`Gres Name=gpu .*File=(\S+)`)
	gpuNumber = regexp.MustCompile(`(?m)^(CUDA_VISIBLE_DEVICES|ROCR_VISIBLE_DEVICES|ZE_AFFINITY_MASK|GPU_DEVICE_ORDINAL)=.*`)
)

func (s site) hasHardware(node string, c gpuworkers.Case) {
	defer s.kubectl("delete pod --wait=false " + node)
	s.nodeIs(node, "idle/none")
	cpus := c.CPUs()
	if cpus == 0 {
		cpus = 224
	}
	shown := s.kubectl(inLogin + "sinfo --noheader --partition=all --format=%c/%G --nodes=" + node)
	expect.Equal(s.t, "CPUs and Gres", asDeclared(shown), fmt.Sprint(cpus, "/", c.Gres))
	expect.EventuallyEqual(s.t, "slurmd's GPUs", func() string {
		var files []string
		for _, match := range loggedGPU.FindAllStringSubmatch(s.log(node, "main"), -1) {
			files = append(files, match[1])
		}
		return strings.Join(files, " ")
	}, c.Files)
	s.logs(node, "main", c.Warning)

	job := inLogin + "srun --immediate=60 --ntasks=1 --nodelist=" + node
	if c.Job == "" {
		_, err := s.try("", job+" --gres=gpu:1 true")
		expect.ErrorContains(s.t, err, "Unable to allocate resources")
		return
	}
	env := s.kubectl(fmt.Sprint(job, " --cpus-per-task=", cpus, " --gres=", c.Job, " env"))
	expect.Contains(s.t, env+"\n", c.Sees+"\n")
	if node == c.Name {
		expect.Equal(s.t, "the runtimes' variables", strings.Join(gpuNumber.FindAllString(env, -1), " "), gpuNumber.FindString(c.Sees))
	}
}

// autoDetect gives $(SLURMGATE_NODE_CONF) to a slurmd that finds the GPUs itself, where the legacy hook lets it.
func (s site) autoDetect() {
	const command = `mkdir /tmp/c; cp -L /etc/slurm/*.conf /tmp/c; echo AutoDetect=nvidia >/tmp/c/gres.conf; exec slurmd -DZ -f /tmp/c/slurm.conf --conf "$SLURMGATE_NODE_CONF"`
	cases := slices.DeleteFunc(slices.Clone(gpuworkers.Cases), func(c gpuworkers.Case) bool { return !strings.HasPrefix(c.Name, "legacy-hook") && c.Name != "no-gpu" })
	for _, c := range cases {
		s.startSimulatedWorker("auto-"+c.Name, c, command)
	}
	for _, c := range cases {
		s.hasHardware("auto-"+c.Name, c)
	}
}

// bindInACpuset confines a worker to this machine's last core, which is not where Slurm would bind a task.
func (s site) bindInACpuset() {
	cores := devices.Root("/").Cores()
	if len(cores) < 2 {
		s.t.Skip("this machine has one core")
	}
	last := cores[len(cores)-1]
	s.startBareWorker("pinned", "", fmt.Sprintf(`command: [sh, -ec, 'mkdir /tmp/c; cp -L /etc/slurm/*.conf /tmp/c; sed -i s,task/none,task/affinity, /tmp/c/slurm.conf;
      exec taskset -c %s %s -f /tmp/c/slurm.conf']`, last, api.RunSlurmdPath))
	s.nodeIs("pinned", "idle/none")
	expect.Contains(s.t, s.kubectl(inLogin+"scontrol show node pinned"), fmt.Sprint("CPUEfctv=", last.Size(), " "))
	expect.Equal(s.t, "a job's CPUs", s.kubectl(fmt.Sprint(inLogin, "srun --nodelist=pinned --ntasks=1 --cpus-per-task=", last.Size(), " grep Cpus_allowed_list /proc/self/status")),
		"Cpus_allowed_list:\t"+last.String())
	s.followLateEdit("pinned", "/tmp/c")
}

// followLateEdit does in a worker's own copy of the configuration what a slow kubelet would.
func (s site) followLateEdit(worker, dir string) {
	version := api.ConfigVersion{Version: "late", Reconfigured: time.Now().Add(-time.Hour)}
	_, err := s.try(fmt.Sprintf("cd %s; touch new.conf; echo Include new.conf >>slurm.conf; echo '%s' >%s", dir, version, api.VersionFile), "exec -i "+worker+" -c main -- sh -e")
	expect.NoError(s.t, err)
	s.logs(worker, "main", "version late of the configuration arrived too late")
	expect.Contains(s.t, s.kubectl(inLogin+"srun --nodelist="+worker+" sinfo --noheader --format=%N --nodes="+worker), worker)
}

// claimAGPU mounts the device itself, which the test driver does not.
func (s site) claimAGPU() {
	claims := s.claimTemplate("slice", `{name: a, exactly: {deviceClassName: gpu.nvidia.com, selectors: [{cel: {expression: "device.attributes['gpu.nvidia.com'].uuid == 'GPU-6'"}}]}}`)
	s.apply(podYAML("claimant", bareWorker(s.auth), "image: "+s.suite.Image()+", "+runSlurmd+", resources: {"+claimOfTemplate+"}, volumeMounts: [{name: gpu, mountPath: /dev/nvidia6}]",
		claims+"\nvolumes: [{name: gpu, hostPath: {path: /dev/null}}]"))
	// Another release's worker waits for the same card.
	defer s.kubectl("delete pod claimant")
	s.nodeIs("claimant", "idle/none")
	expect.Equal(s.t, "a job's GPU", s.kubectl(inLogin+"srun --nodelist=claimant -C h100 --gres=gpu:h100:1 printenv CUDA_VISIBLE_DEVICES"), "0")
	s.logs("claimant", "main", "run-slurmd: found 1 GPU (/dev/nvidia6)")
}

func TestAJobIsPlacedUnderOneSwitch(t *testing.T) {
	t.Parallel()
	leaves := map[string]string{sandbox.CPUNode: "left", sandbox.JetsonNode: "right"}
	for node, leaf := range leaves {
		system(t).kubectl("label node --overwrite " + node + " network.topology.nvidia.com/spine=top network.topology.nvidia.com/leaf=" + leaf)
	}
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		var conf []string
		if suite == sandbox.SlurmLatest {
			conf = []string{"TopologyPlugin=topology/tree"}
		}
		s := newSite(t, "topology", suite, sandbox.CPUNode)
		s.files = "  topology.conf: SwitchName=root\n"
		s.start(0, conf...)
		defer s.stop()
		// They register in this order, in which Slurm would otherwise take them.
		for i, w := range []struct{ machine, command string }{{sandbox.CPUNode, runSlurmd}, {sandbox.JetsonNode, runSlurmd}, {sandbox.CPUNode, "command: " + slurmd}} {
			s.machines = []string{w.machine}
			s.startBareWorker(fmt.Sprint("n", i), "slurm.topology: 'true'", w.command)
			s.nodeIs(fmt.Sprint("n", i), "idle/none")
			if conf == nil {
				s.logs(fmt.Sprint("n", i), "main", "slurm.topology has no effect: it needs Slurm 25.05 or later")
			}
		}
		if conf != nil {
			placed := strings.Fields(s.kubectl(inLogin + "srun --nodes=2 hostname"))
			slices.Sort(placed)
			expect.Equal(t, "where the job ran", strings.Join(placed, " "), "n0 n2")
			tree := regexp.MustCompile(`-[a-z0-9]{8}\b`).ReplaceAllString(s.kubectl(inLogin+"scontrol show topology"), "")
			expect.Contains(t, regexp.MustCompile(` Level=\d LinkSpeed=\d+`).ReplaceAllString(tree, ""), "SwitchName=left Nodes=n[0,2]", "SwitchName=right Nodes=n1", "SwitchName=top Nodes=n[0-2]")
		}
	})
}
