package launch

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/gpuworkers"
)

func TestShardsFollowTheAnnotationAndElseTheReplicas(t *testing.T) {
	for name, want := range map[string]struct{ gresTypes, gpus, each, conf, gres, warning string }{
		"for each GPU":             {"gpu,shard", "nvidia:l4:2", "3", "", "gpu:l4:2,shard:6", ""},
		"one for each replica":     {"gpu,shard", "nvidia:l4_shared:5", "", "", "gpu:l4_shared:2,shard:5", ""},
		"the annotation goes over": {"gpu,shard", "nvidia:l4_shared:5", "4", "Gres=shard:9", "gpu:l4_shared:2,shard:8", "shard:9 in --conf is ignored"},
		"the user's own stay":      {"gpu,shard", "nvidia:l4_shared:5", "", "Gres=shard:9", "gpu:l4_shared:2,shard:9", ""},
		"replicas and a card":      {"gpu,shard", "nvidia:l4_shared:2,nvidia:l4:1", "", "", "gpu:l4_shared:2", ""},
		"not in GresTypes":         {"gpu", "nvidia:l4:2", "3", "", "gpu:l4:2", "lacks GresTypes=gpu,shard, so no job can ask for this Pod's 6 shards"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newContainer(t, "", "GresTypes="+want.gresTypes)
			c.addCard("0000:01:00.0", 0, "NVIDIA L4")
			c.addCard("0000:02:00.0", 1, "NVIDIA L4")
			c.env[api.GPUsVariable], c.env[api.ShardsVariable] = want.gpus, want.each
			expect.Equal(t, "--conf", c.run("--conf=" + want.conf)["--conf"], "Gres="+want.gres)
			c.warned(slices.DeleteFunc([]string{want.warning}, func(text string) bool { return text == "" })...)
		})
	}
}

func TestShardsNeedAGPUAndANumber(t *testing.T) {
	c := newContainer(t, "")
	c.env[api.ShardsVariable] = "4"
	expect.Equal(t, "--conf", c.run()["--conf"], "Gres=gpu:0")
	c.warned("slurm.shards has no effect")
	c.env[api.ShardsVariable] = "four"
	_, err := c.Command(nil)
	expect.ErrorContains(t, err, `SLURMGATE_SHARDS: "four" is not a number of shards`)
}

func TestSlurm2205GetsNoShards(t *testing.T) {
	c := newContainer(t, "", "GresTypes=gpu,shard")
	c.addCard("0000:01:00.0", 0, "NVIDIA L4")
	c.env[api.ShardsVariable], c.version = "4", "slurm-wlm 22.05.8\n"
	expect.Equal(t, "--conf", c.run()["--conf"], "Gres=gpu:l4:1")
	c.warned("need Slurm 23.11 or later")
}

func TestTheWorkersShardsReplaceThoseOfTheUsersFile(t *testing.T) {
	c := newContainer(t, "")
	c.addCard("0000:01:00.0", 0, "NVIDIA L4")
	c.env[api.ShardsVariable] = "4"
	c.write("etc/slurm/gres.conf", "NodeName=a NAME = \"shard\" Count=64\r\n")
	const own = "Name=shard Count=4\nAutoDetect=off\nName=gpu Type=l4 File=/dev/nvidia0 Flags=nvidia_gpu_env\n"
	slurmConf := c.run()["-f"]
	expect.Equal(t, "gres.conf", expect.ReadFile(t, c.Dir+"/conf/gres.conf"), own)
	c.write("etc/slurm/gres.conf", "Name=shard Count=8\nName=nic Count=2\n")
	_, err := LinksIn(c.Dir).Refresh(slurmConf)
	expect.NoError(t, err)
	expect.Equal(t, "gres.conf after an edit", expect.ReadFile(t, c.Dir+"/conf/gres.conf"), own+"Name=nic Count=2\n")
}

func TestAPrivilegedContainerKeepsOnlyItsOwnGPUs(t *testing.T) {
	const hostsDev, all = "tmpfs /dev tmpfs rw 0 0\nudev /dev devtmpfs rw 0 0\n", "nvidia0 nvidia1 nvidia2 nvidia3"
	for name, want := range map[string]struct{ gpus, mounts, gres, files string }{
		"those from CDI":            {"nvidia:h100:2", "", "gpu:h100:2", "nvidia1 nvidia3"},
		"more than its limit":       {"nvidia:h100:1", "", "gpu:0", all},
		"no limit":                  {"nvidia:h100:all", "", "gpu:h100:4", all},
		"the host's /dev is spared": {"nvidia:h100:2", hostsDev, "gpu:0", all},
		"files from the host":       {"nvidia:h100:2", "tmpfs /dev tmpfs rw 0 0\nudev /dev/nvidiactl devtmpfs rw 0 0\n", "gpu:0", all},
	} {
		t.Run(name, func(t *testing.T) {
			c := newContainer(t, "")
			_, err := gpuworkers.Cases[slices.IndexFunc(gpuworkers.Cases, func(c gpuworkers.Case) bool { return c.Name == "privileged-under-cdi" })].Write(c.root)
			expect.NoError(t, err)
			if c.env[api.GPUsVariable] = want.gpus; want.mounts != "" {
				c.write("proc/self/mounts", want.mounts)
			}
			// A slurmd that has crashed is started again in the same container.
			for range 2 {
				expect.Equal(t, "--conf", c.run()["--conf"], "Gres="+want.gres)
			}
			left, _ := filepath.Glob(c.root + "/dev/nvidia[0-9]")
			expect.Equal(t, "the cards", strings.ReplaceAll(strings.Join(left, " "), c.root+"/dev/", ""), want.files)
			_, err = os.Stat(c.root + "/dev/nvidiactl")
			expect.NoError(t, err)
		})
	}
}
