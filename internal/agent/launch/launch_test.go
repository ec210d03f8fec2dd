package launch

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/devices"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/gpuworkers"
)

// container is run-slurmd's surroundings, in a directory.
type container struct {
	*Launcher
	t       *testing.T
	root    string
	env     map[string]string
	version string
	output  strings.Builder
}

func newContainer(t *testing.T, facts string, confLines ...string) *container {
	c := &container{t: t, root: t.TempDir(), version: "slurm-wlm 26.05.3\n"}
	c.env = map[string]string{"SLURM_CONF": c.root + "/etc/slurm/slurm.conf", api.NodeConfVariable: facts}
	c.Launcher = &Launcher{
		Root: devices.Root(c.root), Dir: t.TempDir(), Log: log.New(&c.output, "", 0),
		Getenv: func(name string) string { return c.env[name] }, SlurmdVersion: func() (string, error) { return c.version, nil },
		Setenv: func(name, value string) error {
			c.env[name] = value
			return nil
		},
	}
	c.write("etc/slurm/slurm.conf", "ClusterName=c\nSlurmctldHost=ctl\nGresTypes=gpu,shard\n"+strings.Join(confLines, "\n"))
	return c
}

func (c *container) write(name, content string) {
	expect.NoError(c.t, os.MkdirAll(c.root+"/"+name[:strings.LastIndex(name, "/")], 0o755))
	expect.WriteFile(c.t, c.root+"/"+name, content)
}

// run returns slurmd's options.
func (c *container) run(args ...string) map[string]string {
	c.t.Helper()
	c.output.Reset()
	command, err := c.Command(args)
	expect.NoError(c.t, err)
	expect.Equal(c.t, "the command", strings.Join(command[:3+len(args)], " "), strings.TrimSpace("slurmd -D -Z "+strings.Join(args, " ")))
	return slurm.Slurmd.Options(command)
}

// warned checks that each warning is one of those wanted, and that one line says what was found.
func (c *container) warned(wanted ...string) {
	c.t.Helper()
	lines := strings.Split(strings.TrimSpace(c.output.String()), "\n")
	expect.Equal(c.t, "lines in "+c.output.String(), len(lines), len(wanted)+1)
	expect.Contains(c.t, c.output.String(), append(wanted, "found ")...)
}

func TestSlurmIsToldOfTheContainersOwnGPUs(t *testing.T) {
	for _, want := range gpuworkers.Cases {
		t.Run(want.Name, func(t *testing.T) {
			c := newContainer(t, "")
			facts, err := want.Write(c.root)
			expect.NoError(t, err)
			name, value, _ := strings.Cut(want.Env, "=")
			c.env[name], c.env[api.NodeConfVariable], c.env[api.GPUsVariable] = value, facts.NodeConf, facts.GPUs

			options := c.run()
			node := parseNodeConf(options["--conf"])
			expect.Equal(t, "Gres", node.get("Gres"), want.Gres)
			if cpus := want.CPUs(); cpus > 0 {
				expect.Contains(t, node.String(), fmt.Sprintf("CPUs=%d Sockets=1 CoresPerSocket=%[1]d ThreadsPerCore=1 ", cpus))
			}
			var files []string
			for _, match := range regexp.MustCompile(`Files?=(\S+)`).FindAllStringSubmatch(expect.ReadFile(t, filepath.Dir(options["-f"])+"/gres.conf"), -1) {
				files = append(files, match[1])
			}
			expect.Equal(t, "the files", strings.Join(files, " "), want.Files)
			if want.Warning == "" {
				c.warned()
			} else {
				c.warned(want.Warning)
			}
		})
	}
}

func (c *container) addCard(address string, minor int, model string) {
	c.write(fmt.Sprint("dev/nvidia", minor), "")
	c.write("proc/driver/nvidia/gpus/"+address+"/information", fmt.Sprintf("Model: \t\t %s\nGPU UUID: \t GPU-%d\nDevice Minor: \t %[2]d\n", model, minor))
}

func TestAJobGetsTheNumberThatCUDAHasForItsGPU(t *testing.T) {
	c := newContainer(t, "")
	c.addCard("0000:01:00.0", 10, "NVIDIA L4")
	c.addCard("0000:02:00.0", 2, "NVIDIA L40S")
	expect.Equal(t, "two models", c.run()["--conf"], "Gres=gpu:l4:1,gpu:l40s:1")
	expect.Equal(t, "gres.conf", expect.ReadFile(t, c.Dir+"/conf/gres.conf"),
		"AutoDetect=off\nName=gpu Type=l4 File=/dev/nvidia10 Flags=nvidia_gpu_env\nName=gpu Type=l40s File=/dev/nvidia2 Flags=nvidia_gpu_env\n")

	c.addCard("0000:03:00.0", 0, "NVIDIA L4")
	expect.Equal(t, "models that alternate", c.run()["--conf"], "Gres=gpu:3")
	c.warned("types alternate (l4, l40s, l4)")

	c.env[api.GPUsVariable], c.env["NVIDIA_VISIBLE_DEVICES"] = "nvidia::1", "GPU-2"
	expect.Equal(t, "the second of three", c.run()["--conf"], "Gres=gpu:l40s:1")
	c.warned("cannot hide the GPUs of other Pods from jobs: /dev is not the container's own", "has 3; declaring 1", "Slurm calls /dev/nvidia2 GPU 0, and CUDA has another number")
}

func TestACardThatTheCatalogLacksHasTheTypeOfItsNode(t *testing.T) {
	for allocated, want := range map[string]string{"nvidia:x1:1": "x1", "nvidia::1": "nvidia", "nvidia:1g.5gb:1": "nvidia"} {
		c := newContainer(t, "")
		c.addCard("0000:01:00.0", 0, "Unknown")
		c.env[api.GPUsVariable] = allocated
		expect.Equal(t, allocated, c.run()["--conf"], "Gres=gpu:"+want+":1")
	}
	c := newContainer(t, "")
	c.env[api.GPUsVariable] = "two"
	_, err := c.Command(nil)
	expect.ErrorContains(t, err, `SLURMGATE_GPUS: "two" is not`)
}

func TestTheUsersConfIsJoinedWithTheFacts(t *testing.T) {
	const facts, layout = "Feature=a,b Gres=gpu:0 CPUs=4 RealMemory=9", " CPUs=4 Sockets=1 CoresPerSocket=4 ThreadsPerCore=1"
	for own, want := range map[string]string{
		facts:                           "Feature=a,b RealMemory=9" + layout + " Gres=gpu:0",
		`features=b,c  Extra="x y"`:     `RealMemory=9 Feature=a,b,c Extra="x y"` + layout + " Gres=gpu:0",
		"realmemory=5 Gres=nic:2,GPU:8": "Feature=a,b realmemory=5" + layout + " Gres=gpu:0,nic:2",
		"cpus=2":                        "Feature=a,b RealMemory=9 CPUs=2 Sockets=1 CoresPerSocket=2 ThreadsPerCore=1 Gres=gpu:0",
		"Sockets=2 CoresPerSocket=2":    "Feature=a,b CPUs=4 RealMemory=9 Sockets=2 CoresPerSocket=2 Gres=gpu:0",
	} {
		expect.Equal(t, own, newContainer(t, facts).run("-v", "--conf", own)["--conf"], want)
	}
}

func TestSlurmdSeesEveryEditAndTheUsersOtherResources(t *testing.T) {
	c := newContainer(t, "")
	c.addCard("0000:01:00.0", 0, "NVIDIA L4")
	c.write("other/main.conf", "ClusterName=c\nSlurmctldHost=ctl\n")
	c.write("other/gres.conf", "autodetect = nvml\r\nNAME=gpu \\\r\n File=/dev/nvidia[0-7]\r\nName=shard Count=4 # not Name=gpu \r\nName=gpumem Count=1")
	for range 2 {
		expect.Equal(t, "slurm.conf", c.run("-f", c.root+"/other/main.conf")["-f"], c.Dir+"/conf/main.conf")
		c.warned("lacks GresTypes=gpu")
	}
	expect.Equal(t, "gres.conf", expect.ReadFile(t, c.Dir+"/conf/gres.conf"),
		"AutoDetect=off\nName=gpu Type=l4 File=/dev/nvidia0 Flags=nvidia_gpu_env\nName=shard Count=4  \nName=gpumem Count=1")
	for _, name := range []string{"main.conf", "cgroup.conf"} {
		c.write("other/"+name, "new")
		expect.Equal(t, name, expect.ReadFile(t, c.Dir+"/conf/"+name), "new")
	}

	c.write("etc/slurm/gres.conf", "Name=gpu File=/dev/nvidia[0-7]\n")
	c.env[api.GPUsVariable] = "none"
	expect.Equal(t, "gres.conf of a worker without GPUs", expect.ReadFile(t, filepath.Dir(c.run()["-f"])+"/gres.conf"), "AutoDetect=off\n")

	delete(c.env, api.GPUsVariable)
	expect.Equal(t, "a configless slurmd's -f", c.run("--conf-server=ctl")["-f"], "")
	c.warned("the controller's gres.conf must name")
}

func TestTheDirectoryKeepsThePodsGPUsThroughEdits(t *testing.T) {
	c := newContainer(t, "")
	c.addCard("0000:01:00.0", 0, "NVIDIA L4")
	const own = "AutoDetect=off\nName=gpu Type=l4 File=/dev/nvidia0 Flags=nvidia_gpu_env\n"
	slurmConf, links := c.run()["-f"], LinksIn(c.Dir)
	for _, edit := range []struct {
		users, want string
		replaced    bool
	}{
		{"Name=gpu File=/dev/nvidia[0-7]\n", own, false},
		{"Name=nic Count=2\r\nAutoDetect=nvml\r\n", own + "Name=nic Count=2\r\n", true},
		{"Name=nic Count=2\r\nAutoDetect=nvml\r\n", own + "Name=nic Count=2\r\n", false},
		{"Name=nic \\\n Count=3", own + "Name=nic   Count=3", true},
		{"", own, true},
	} {
		c.write("etc/slurm/gres.conf", edit.users)
		replaced, err := links.Refresh(slurmConf)
		expect.NoError(t, err)
		expect.Equal(t, "it was replaced for "+edit.users, replaced, edit.replaced)
		expect.Equal(t, "gres.conf", expect.ReadFile(t, c.Dir+"/conf/gres.conf"), edit.want)
	}
}

func TestAWorkerWithoutGPUsStartsAlsoWithoutTheDirectory(t *testing.T) {
	for why, prepare := range map[string]func(*container){
		"no such file or directory": func(c *container) { c.Dir += "/not/mounted" },
		"leaves its directory by a relative path": func(c *container) {
			c.write("etc/nodes.conf", "NodeName=a\n")
			c.write("etc/slurm/slurm.conf", "ClusterName=c\nSlurmctldHost=ctl\nGresTypes=gpu\nInclude ../nodes.conf\n")
		},
	} {
		t.Run(why, func(t *testing.T) {
			c := newContainer(t, "")
			prepare(c)
			expect.Equal(t, "-f", c.run()["-f"], "")
			expect.Contains(t, c.output.String(), "slurmd reads your own gres.conf", why)
			c.write("etc/slurm/gres.conf", "AutoDetect=nvml\n")
			_, err := c.Command(nil)
			expect.ErrorContains(t, err, "cannot give slurmd a gres.conf of its own", why)
		})
	}
}

// addCPUs makes two sockets whose CPUs alternate, each with two NUMA nodes of two cores, which alternate too. CPU n+8 is the sibling of n.
func (c *container) addCPUs(allowed string) {
	c.write("proc/self/status", "Name:\tslurmd\nCpus_allowed_list:\t"+allowed+"\n")
	c.write("sys/devices/system/cpu/online", "0-15\n")
	for cpu := range 16 {
		c.write(fmt.Sprint("sys/devices/system/cpu/cpu", cpu, "/topology/thread_siblings_list"), fmt.Sprint(cpu%8, ",", cpu%8+8))
		c.write(fmt.Sprint("sys/devices/system/cpu/cpu", cpu, "/topology/core_siblings_list"), []string{"0,2,4,6,8,10,12,14", "1,3,5,7,9,11,13,15"}[cpu%2])
		c.write(fmt.Sprint("sys/devices/system/node/node", cpu%4, "/cpulist"), fmt.Sprint(cpu%4, ",", cpu%4+4, ",", cpu%4+8, ",", cpu%4+12))
	}
}

func TestTheCPULayoutFollowsTheLimitAndTheCpuset(t *testing.T) {
	const binds, flat = "TaskPlugin=task/cgroup,task/affinity", "CPUs=%d Sockets=1 CoresPerSocket=%[1]d ThreadsPerCore=1 "
	const unpinned = "has no whole core of its own"
	for _, want := range []struct{ limit, request, allowed, plugin, layout, warning string }{
		{"", "", "0-15", "", "", ""},
		{"", "", "0-15", binds, "", ""},
		{"CPUs=4", "4", "0-15", "", fmt.Sprintf(flat, 4), ""},
		{"", "", "2-7", "", fmt.Sprintf(flat, 6), ""},
		{"CPUs=8", "8", "2-7", "", fmt.Sprintf(flat, 6), ""},
		{"CPUs=4", "4", "0-15", binds, fmt.Sprintf(flat, 4), unpinned},
		// Slurm's cores are 0, 4, 2, 6, 1, 5, 3 and 7.
		{"CPUs=4", "4", "4,12,1,9", binds, "CpuSpecList=0-1,4-7,10-15 ", ""},
		{"CPUs=3", "3", "0,8,7", binds, "CpuSpecList=2-15 ", "only 2 of the Pod's 3 CPUs"},
		// These are the cores that the Pods without their own share.
		{"CPUs=2", "2", "1-7,9-15", binds, fmt.Sprintf(flat, 2), unpinned},
		{"CPUs=4", "1", "4,12,1,9", binds, fmt.Sprintf(flat, 4), unpinned},
		{"CPUs=1", "1", "7", binds, fmt.Sprintf(flat, 1), unpinned},
	} {
		t.Run(fmt.Sprint(want.limit, " ", want.allowed, " ", want.plugin), func(t *testing.T) {
			c := newContainer(t, want.limit, want.plugin)
			c.env[api.MilliCPUVariable] = want.request + "000"
			c.addCPUs(want.allowed)
			expect.Equal(t, "--conf", c.run()["--conf"], want.layout+"Gres=gpu:0")
			expect.Equal(t, "whether Slurm may pin", c.env[api.PinVariable] != "", strings.HasPrefix(want.layout, "CpuSpecList"))
			if want.warning == "" {
				c.warned()
			} else {
				c.warned(want.warning)
			}
		})
	}
}

func TestAnElasticWorkerReportsThatItHasJustBooted(t *testing.T) {
	for value, want := range map[string]bool{"": false, "true": true} {
		c := newContainer(t, "")
		c.env[api.ElasticVariable] = value
		_, booted := c.run()["-b"]
		expect.Equal(t, "-b", booted, want)
	}
}

func TestTopologyIsLeftOutWhereItCannotWork(t *testing.T) {
	const facts = "Topology=default:root:a"
	c := newContainer(t, facts, "TopologyPlugin=topology/tree")
	expect.Equal(t, "26.05", c.run()["--conf"], facts+" Gres=gpu:0")
	c.version = "slurm 24.11.5\n"
	expect.Equal(t, "24.11", c.run()["--conf"], "Gres=gpu:0")
	c.warned("it needs Slurm 25.05 or later, and this is 24.11")

	c = newContainer(t, facts)
	expect.Equal(t, "no plugin", c.run()["--conf"], "Gres=gpu:0")
	c.warned("lacks TopologyPlugin=topology/tree")
	c.write("etc/slurm/topology.yaml", "")
	expect.Equal(t, "topology.yaml", c.run()["--conf"], facts+" Gres=gpu:0")
}
