package agent

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/slurmgate/slurmgate/internal/agent/cgroup"
	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestJobsGetWhatTheConfigurationAsksForOrTheWorkerSaysWhyNot(t *testing.T) {
	const plain, confined = "ProctrackType=proctrack/linuxproc", "taskplugin = task/cgroup\r\n"
	for name, c := range map[string]struct {
		slurmConf, cgroupConf    string
		readOnly, gpus, noFilter bool
		want                     string
	}{
		"without cgroups":                {slurmConf: plain, cgroupConf: "CgroupPlugin=disabled", readOnly: true, want: "the memory guard"},
		"slurmd always sets them up":     {slurmConf: plain, readOnly: true, want: "read-only; give the Pod a RuntimeClass"},
		"Slurm's defaults":               {want: "the memory guard + cgroups for processes"},
		"a line without its plugin":      {cgroupConf: "ConstrainRAMSpace=yes", want: "the memory guard + cgroups for processes"},
		"as people type it":              {slurmConf: confined, cgroupConf: "constrainramspace=Yes\r\nConstrainDevices=\"true\"", gpus: true, want: "the memory guard + cgroups for processes, memory, devices"},
		"memory that is not allocated":   {slurmConf: confined + "SelectTypeParameters=CR_Core", cgroupConf: "ConstrainRAMSpace=yes", want: "the memory guard + cgroups for processes"},
		"GPUs without a filter":          {slurmConf: confined, cgroupConf: "ConstrainDevices=yes", gpus: true, noFilter: true, want: "a job could open every GPU"},
		"no GPU, so no need of a filter": {slurmConf: confined, cgroupConf: "ConstrainDevices=yes", noFilter: true, want: "the memory guard + cgroups for processes, devices"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			expect.WriteFile(t, dir+"/slurm.conf", c.slurmConf)
			expect.WriteFile(t, dir+"/cgroup.conf", c.cgroupConf)
			a := &Agent{container: container{cgroup: "/any", hasGPUs: func() bool { return c.gpus },
				delegate:         func(string, string) error { return map[bool]error{true: errors.New("read-only")}[c.readOnly] },
				mayFilterDevices: func() error { return map[bool]error{true: syscall.EPERM}[c.noFilter] },
			}}
			if i := a.isolate(process.Command{Args: []string{"/usr/sbin/slurmd-wlm", "-f", dir + "/slurm.conf"}}); i.Problem != "" {
				expect.Contains(t, i.Problem, c.want)
			} else {
				expect.Equal(t, "the isolation", i.String(), c.want)
			}
		})
	}
}

func TestSlurmdsSizeFollowsTheLimitsButNotWhereTheUserTypedIt(t *testing.T) {
	const facts = "CPUs=2 RealMemory=492"
	t.Setenv(api.NodeConfVariable, facts)
	limits, proc, state := t.TempDir(), t.TempDir(), t.TempDir()
	expect.WriteFile(t, proc+"/meminfo", "MemTotal: 8388608 kB\n")
	expect.WriteFile(t, proc+"/cpuinfo", strings.Repeat("processor\n", 4))
	resize := func(cpus, mebibytes int) {
		expect.WriteFile(t, limits+"/cpu.max", fmt.Sprint(cpus, "00000 100000\n"))
		expect.WriteFile(t, limits+"/memory.max", fmt.Sprintln(mebibytes<<20))
	}
	start := func(args ...string) (*Agent, process.Command) {
		a := &Agent{Options: Options{Managed: true}, proc: process.Table(proc), state: StateDir(state), container: container{cgroup: cgroup.Dir(limits)}}
		return a, a.startSized(process.Command{Args: args, Env: []string{api.NodeConfVariable + "=" + facts}})
	}
	resize(2, 600)
	a, command := start("slurmd", "-Z", "--conf", facts+" CoresPerSocket=2")
	resize(8, 800)
	larger := a.resized(command.Args)
	expect.Equal(t, "--conf, with no more CPUs than the machine has", larger[3], "CPUs=4 RealMemory=688 CoresPerSocket=4")
	expect.Equal(t, "the user's own", a.resized([]string{"CPUs=1 RealMemory=4920"})[0], "CPUs=1 RealMemory=4920")

	_, restarted := start(api.RunSlurmdPath)
	expect.Equal(t, "the facts in the container's next run", restarted.Env[0], api.NodeConfVariable+"=CPUs=4 RealMemory=688")
	resize(2, 600)
	expect.Equal(t, "--conf after the way back", a.resized(larger)[3], command.Args[3])

	t.Setenv(api.NodeConfVariable, "")
	_, bare := start("slurmd", "-Z", "--conf", "Feature=a")
	expect.Equal(t, "the last --conf without facts", bare.Args[len(bare.Args)-1], "Feature=a RealMemory=492")
}
