package e2e

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/utils/cpuset"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// ordinaryLines are what a site has on its own machines.
var ordinaryLines = []string{
	"proctrack/linuxproc", "proctrack/cgroup", "task/none", "task/affinity,task/cgroup",
	"CgroupPlugin=disabled", "ConstrainCores=yes\n    ConstrainRAMSpace=yes\n    ConstrainDevices=yes",
}

const (
	sharedCores = "resources: {requests: {cpu: 100m}, limits: {cpu: 2, memory: 600Mi}}"
	writable    = "runtimeClassName: writable-cgroup"
	sysAdmin    = "securityContext: {capabilities: {add: [SYS_ADMIN]}"
	// Two devices that every container may open stand for GPUs. The kernel's filter goes by their numbers, as for real ones.
	gpuMounts  = "volumeMounts: [{name: a, mountPath: /dev/nvidia0}, {name: b, mountPath: /dev/nvidia1}]"
	gpuVolumes = "volumes: [{name: a, hostPath: {path: /dev/full}}, {name: b, hostPath: {path: /dev/random}}]"
	twoGPUs    = "resources: {limits: {cpu: 2, memory: 600Mi, nvidia.com/gpu: 2}}, " + gpuMounts
)

// confined are the ways to a writable cgroup. The first two have cores of their own.
var confined = []pool{
	{name: "gpus", container: twoGPUs + ", securityContext: {capabilities: {add: [BPF, NET_ADMIN]}}", spec: writable + ", " + gpuVolumes},
	{name: "admin", container: "resources: {limits: {cpu: 2, memory: 600Mi}}, " + sysAdmin + ", appArmorProfile: {type: Unconfined}}"},
	{name: "writable", container: sharedCores + ", command: [slurmd, -D, -Z, --conf, CPUs=2]", spec: writable},
	{name: "privileged", container: sharedCores + ", securityContext: {privileged: true}"},
}

func TestCgroupsOnARealNode(t *testing.T) {
	onEachRelease(t, func(t *testing.T, suite sandbox.Suite) {
		s := vmSite(t, "cgroups", suite, ordinaryLines...)
		defer s.stop()
		s.take(
			step{"a Pod that does not allow them says why", site.refuseUnconfined},
			step{"jobs that share the Node's cores are not pinned", site.shareCores},
			step{"the workers start", func(s site) {
				for _, p := range confined {
					s.startPool(p)
				}
				for _, p := range confined {
					s.podIs(p.pod(), api.StateIdle)
				}
				s.doctorSays(s.name + "/gpus: the memory guard + cgroups for processes, memory, devices + pinned cores")
			}},
			step{"jobs are confined", site.confineJobs},
			step{"no two workers are pinned to one core", site.pinCores},
			step{"jobs outlive five reconfigures and a restart of slurmd", site.disturbSlurmds},
			step{"jobs are still confined", site.confineJobs},
			step{"they are still pinned", site.pinCores},
		)
	})
}

func (s site) refuseUnconfined() {
	cases := []struct {
		pool
		says []string
	}{
		{pool{name: "plain", container: sharedCores}, []string{"/sys/fs/cgroup is read-only\n", "cgroup_writable = true", "CgroupPlugin=disabled"}},
		{pool{name: "apparmor", container: sharedCores + ", " + sysAdmin + "}"}, []string{"AppArmor or SELinux forbids", "Unconfined"}},
		{pool{name: "unfiltered", container: twoGPUs, spec: writable + ", " + gpuVolumes}, []string{"a job could open every GPU", "BPF and NET_ADMIN"}},
	}
	for _, c := range cases {
		s.startPool(c.pool)
	}
	for _, c := range cases {
		s.explains(c.pod(), "CannotIsolate", c.says...)
	}
	s.doctorSays("failed   isolation")
	s.kubectl("delete statefulsets plain apparmor unfiltered --cascade=foreground")
}

// cpusOf returns the CPUs of a one-CPU job's script and of its step.
func (s site) cpusOf(pod string) (script, step cpuset.CPUSet) {
	s.t.Helper()
	const show = "sed -n 's/^Cpus_allowed_list:\t//p' /proc/self/status"
	first, second, _ := strings.Cut(s.runs(pod, "--mem=50", show+"\nsrun "+show), "\n")
	script, err := cpuset.Parse(first)
	expect.NoError(s.t, err)
	step, err = cpuset.Parse(second)
	expect.NoError(s.t, err)
	return script, step
}

// shareCores has a Pod whose cpuset is smaller than the machine, because another Pod has cores of its own.
func (s site) shareCores() {
	shared := pool{name: "shared", container: sharedCores, spec: writable}
	s.startPool(confined[1])
	s.podIs(confined[1].pod(), api.StateIdle)
	s.startPool(shared)
	s.podIs(shared.pod(), api.StateIdle)
	script, step := s.cpusOf(shared.pod())
	if script.Size() != sandbox.VMCPUs-2 || !step.Equals(script) {
		s.t.Errorf("the script may use the CPUs %s and its step %s; want all but the other worker's two", script, step)
	}
	s.kubectl("delete statefulset shared --cascade=foreground")
}

func (s site) pinCores() {
	taken := cpuset.New(0) // The kubelet reserves it.
	for _, p := range confined[:2] {
		own, err := cpuset.Parse(s.inWorker(p.pod(), "cat /sys/fs/cgroup/cpuset.cpus.effective"))
		expect.NoError(s.t, err)
		script, step := s.cpusOf(p.pod())
		if script.Size() != 1 || !step.Equals(script) || !script.IsSubsetOf(own) || !own.Intersection(taken).IsEmpty() {
			s.t.Errorf("%s has the CPUs %s, and pins a script to %s and its step to %s; others have %s", p.name, own, script, step, taken)
		}
		taken = taken.Union(own)
	}
	for _, p := range confined[2:] {
		if script, step := s.cpusOf(p.pod()); script.Size() != sandbox.VMCPUs-4 || !step.Equals(script) {
			s.t.Errorf("%s has no cores of its own, and pins a script to %s and its step to %s", p.name, script, step)
		}
	}
}

func (s site) confineJobs() {
	for _, p := range confined {
		pod := p.pod()
		state, output := s.outcome(pod, s.submit(offender, pod, "--mem=50", "tail /dev/zero"))
		expect.Equal(s.t, "the offender on "+pod+", which printed "+output, state, "OUT_OF_MEMORY")

		// The second line is the limit of the nearest cgroup above Slurm's that has one.
		daemon, limit, _ := strings.Cut(s.runs(pod, "--mem=50", `(setsid sleep 1000 > /dev/null 2>&1 & echo $!)
dir=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup); cat ${dir%/system.slice/*}/memory.max`), "\n")
		expect.Equal(s.t, "the daemon on "+pod, s.inWorker(pod, "test -e /proc/"+daemon+" && echo lives || echo ended"), "ended")
		expect.Equal(s.t, "the limit above the jobs of "+pod, limit, fmt.Sprint(600<<20))
		expect.Equal(s.t, "the restarts of "+pod, s.restarts(pod), 0)
	}
	const open = "for gpu in 0 1; do true 2>/dev/null < /dev/nvidia$gpu && echo -n $gpu; done; true"
	holder := s.submit(neighbour, "gpus-0", "--mem=50 --gres=gpu:1", open+"\nuntil [ -e /tmp/end-$SLURM_JOB_ID ]; do sleep 1; done")
	s.eventually("RUNNING", "squeue --noheader --format=%T --jobs="+holder)
	expect.Equal(s.t, "the GPUs of the second job", s.runs("gpus-0", "--mem=50 --gres=gpu:1", open), "1")
	expect.Equal(s.t, "the GPUs of a job that asked for none", s.runs("gpus-0", "--mem=50", open), "")
	s.inWorker("gpus-0", "touch /tmp/end-"+holder)
	_, output := s.outcome("gpus-0", holder)
	expect.Equal(s.t, "the GPUs of the first job", output, "0")
}

// disturbSlurmds also checks that cgroups do not pile up.
func (s site) disturbSlurmds() {
	var completions []func(site)
	for _, p := range confined {
		_, complete := s.startNeighbour(p.pod())
		completions = append(completions, complete)
	}
	cgroups := func() string { return s.inWorker("writable-0", "find /sys/fs/cgroup -type d | sort") }
	before := cgroups()
	for i := range 5 {
		s.slurm("scontrol reconfigure")
		for _, p := range confined {
			expect.EventuallyEqual(s.t, "the starts of the slurmd of "+p.name, func() int { return strings.Count(s.log(p.pod(), "slurm"), "slurmd started on") }, i+2)
		}
	}
	for _, p := range confined {
		s.kill(p.pod(), "slurm", slurmdProcess)
		expect.EventuallyEqual(s.t, "the starts of the slurmd of "+p.name, func() int { return strings.Count(s.log(p.pod(), "slurm"), "slurmd started on") }, 7)
	}
	expect.Equal(s.t, "the cgroups", cgroups(), before)
	for _, complete := range completions {
		complete(s)
	}
}

// TestTheChartOnARealNode has both of the chart's ways to cgroups, and a slurmd whose name the agent cannot know.
func TestTheChartOnARealNode(t *testing.T) {
	onEachRelease(t, func(t *testing.T, suite sandbox.Suite) {
		s := newChartSite(t, "vm-chart", suite).besideVM()
		defer s.stop()
		const placed = sharedCores + ", podSpec: {" + onVM + "}"
		values := []string{"image: " + suite.Image(), fastQueue,
			"pools: {a: {isolation: runtime, " + writable + ", " + placed + "}, b: {isolation: sys-admin, " + placed + "}}"}
		endsAlone := func(s site, pod string) {
			s.podIs(pod, api.StateIdle)
			state, output := s.outcome(pod, s.submit(offender, pod, "--mem=50", "tail /dev/zero"))
			expect.Equal(s.t, "the offender on "+pod+", which printed "+output, state, "OUT_OF_MEMORY")
		}
		s.take(
			step{"each pool confines its jobs", func(s site) {
				s.helm(installChart, values...)
				endsAlone(s, "a-0")
				endsAlone(s, "b-0")
			}},
			step{"IgnoreSystemd serves a script that names the node with a variable", func(s site) {
				values = append(values, `files: {cgroup.conf: "ConstrainRAMSpace=yes\nIgnoreSystemd=yes"}`)
				s.helm(installChart, values...)
				expect.Eventually(s.t, "IgnoreSystemd", func() string { return s.inWorker("login-0", "cat /etc/slurm/cgroup.conf") })
				s.startPool(pool{name: "named", spec: writable, container: sharedCores + `, command: [sh, -c, 'NAME=other; exec slurmd -D -Z -N $NAME']`})
				s.podIs("named-0", api.StateIdle)
				state, output := s.outcome("named-0", s.submit(offender, "other", "--mem=50", "tail /dev/zero"))
				expect.Equal(s.t, "the offender, which printed "+output, state, "OUT_OF_MEMORY")
			}},
		)
	})
}

// TestSlurm2205OnARealNode is for the releases that do not know CgroupPlugin=disabled.
func TestSlurm2205OnARealNode(t *testing.T) {
	needVM(t)
	s := vmSite(t, "old", sandbox.Slurm2205)
	defer s.stop()
	s.startPool(plainPool)
	s.explains(plain, "CannotIsolate", "cgroup/v1 before Slurm 24.05")
	s.kubectl("patch configmap slurm-conf", `--patch={"data": {"cgroup.conf": "CgroupPlugin=cgroup/v1"}}`)
	s.podIs(plain, api.StateIdle)
	id := s.submit(offender, plain, "--mem=50", "tail /dev/zero")
	state, output := s.outcome(plain, id)
	expect.Equal(t, "the offender", state, "CANCELLED")
	expect.Contains(t, output, "slurmgate: out of memory")
}
