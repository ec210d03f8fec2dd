package config_test

import (
	"fmt"
	"testing"

	"github.com/slurmgate/slurmgate/internal/pools/config"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestTheReleasedFormatIsReadWhole(t *testing.T) {
	c, err := config.Load(source(t, "testdata/released/cloud-config"))
	expect.NoError(t, err)
	big, other := c.Pools[0], c.Pools[1]
	expect.Equal(t, "the project", c.Project, 4711)
	expect.Equal(t, "the default section", fmt.Sprintln(other.Cluster, other.Region, other.Plan, other.UserData), "lab north small join Other_pool\n")
	expect.Equal(t, "the order", fmt.Sprintln(big.Cluster, big.Region, big.Plan, big.Image, big.Hostname("abcdefgh"), big.SSHKeys, big.Spot),
		"other LT-Siauliai gpu-2xa100 ubuntu_24_04_64bit other-big-abcdefgh [1 2 3] true\n")
	expect.Equal(t, "os-partition-size", big.PartitionGB, 200)
	expect.Equal(t, "cpu", big.Overrides.Cpu().Value(), 64)
	expect.Equal(t, "memory", big.Overrides.Memory().Value(), 250<<30)
	expect.Equal(t, "GPUs", big.GPUs.Name("nvidia.com/gpu", "").Value(), 2)
	expect.Equal(t, "the user data", big.UserData, "join https://192.0.2.1:6443 abc123.0123456789abcdef big cherryservers.com/gpu=a100,node.kubernetes.io/kind=gpu,pool=big,team=ml "+
		"startup-taint.cluster-autoscaler.kubernetes.io/slurmgate:NoSchedule,gpu=yes:NoSchedule\n")
	for key, want := range map[string]string{
		"gpu.model": "a100", "gpu.count": "2", "gpu.memory-gb": "80", "cuda.version": "12.4",
		"storage.nvme": "true", "storage.lustre": "true", "network.infiniband": "true", "locality": "cloud",
	} {
		expect.Equal(t, key, big.Detected["slurmgate.io/"+key], want)
	}
	expect.Equal(t, "the partition", big.Detected["hpc.partition.slurmgate.io/gpu"], "true")
}
