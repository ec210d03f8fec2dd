package agent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/test/expect"
)

const (
	card      = "sys/bus/pci/devices/0000:1b:00.0/"
	portState = "sys/class/infiniband/mlx5_0/ports/1/state"
)

// withDevices returns a Pod with a GPU, and an RDMA card whose second port has no cable.
func (g rig) withDevices() *pod {
	p := g.newPod()
	p.root, p.options.ChecksDevices, p.options.RecoveryTime = g.t.TempDir(), true, 5*time.Minute
	for name, content := range map[string]string{
		"dev/nvidia0": "", "proc/driver/nvidia/gpus/0000:1b:00.0/information": "Device Minor: 0", card + "config": "\xde\x10\x30\x23\x06\x04\x10\x00\xa1\x00\x02\x03",
		"dev/infiniband/uverbs0": "", "sys/class/infiniband_verbs/uverbs0/ibdev": "mlx5_0\n", portState: "4: ACTIVE\n",
		"sys/class/infiniband/mlx5_0/ports/2/state": "1: DOWN\n",
		// This card is another Pod's.
		"sys/class/infiniband_verbs/uverbs1/ibdev": "mlx5_1\n", "sys/class/infiniband/mlx5_1/ports/1/state": "4: ACTIVE\n",
	} {
		p.set(name, content)
	}
	return p
}

func (p *pod) set(name, content string) { expect.WriteFile(p.t, filepath.Join(p.root, name), content) }

func (p *pod) remove(name string) { expect.NoError(p.t, os.RemoveAll(filepath.Join(p.root, name))) }

func lostDevice(signal string) string {
	return "IDLE+DRAIN+DYNAMIC_NORM: " + string(lifecycle.DeviceLost) + " : " + signal
}

func TestALostDeviceDrainsItsWorker(t *testing.T) {
	const fallen = "/dev/nvidia0: the GPU has fallen off the PCI bus"
	for name, c := range map[string]struct {
		lose func(*pod)
		want string
	}{
		"a GPU that does not answer": {func(p *pod) { p.set(card+"config", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff") }, lostDevice(fallen)},
		"a GPU that was removed":     {func(p *pod) { p.remove(card) }, lostDevice(fallen)},
		"a GPU's file":               {func(p *pod) { p.remove("dev/nvidia0") }, lostDevice("/dev/nvidia0: the container can no longer open /dev/nvidia0")},
		"a port":                     {func(p *pod) { p.set(portState, "1: DOWN\n") }, lostDevice("mlx5_0/1: the RDMA port is DOWN")},
		"an RDMA card":               {func(p *pod) { p.remove("sys/class/infiniband/mlx5_0") }, lostDevice("mlx5_0/1: the RDMA port is gone")},
		"another Pod's card":         {func(p *pod) { p.remove("sys/class/infiniband/mlx5_1") }, idle},
	} {
		scenario(t, name, func(g rig) {
			p := g.withDevices().start().ready()
			g.expectNode(idle)
			c.lose(p.pod)
			time.Sleep(vitalsInterval + time.Millisecond)
			g.expectNode(c.want)
		})
	}
}

func TestTheOwnCheck(t *testing.T) {
	down := lostDevice("mlx5_0/1: the RDMA port is DOWN")
	scenario(t, "resumes only after a port has stopped flapping", func(g rig) {
		p := g.withDevices().start().ready()
		for range 3 {
			p.set(portState, "1: DOWN\n")
			time.Sleep(time.Second)
			p.set(portState, "4: ACTIVE\n")
			time.Sleep(4 * time.Minute)
			g.expectNode(down)
		}
		time.Sleep(time.Minute + time.Second)
		g.expectNode(idle)
	})
	scenario(t, "remembers a port in the container's next run", func(g rig) {
		p := g.withDevices().start().ready()
		p.set(portState, "1: DOWN\n")
		p.terminate()
		p.start().ready()
		g.expectNode(strings.Replace(down, "IDLE", "DOWN", 1))
	})
	scenario(t, "keeps an admin's drain, and drains again after a resume", func(g rig) {
		p := g.withDevices().start().ready()
		g.admin("ann", "State=DRAIN", "Reason=fan")
		p.set(portState, "1: DOWN\n")
		time.Sleep(time.Minute)
		g.expectNode("IDLE+DRAIN+DYNAMIC_NORM: fan")
		g.admin("ann", "State=RESUME")
		time.Sleep(2 * time.Second)
		g.expectNode(down)
	})
	scenario(t, "can be turned off", func(g rig) {
		p := g.withDevices()
		p.options.ChecksDevices = false
		p.start().ready().remove("dev/nvidia0")
		time.Sleep(time.Minute)
		g.expectNode(idle)
	})
}

func TestTheGPUsThatRunSlurmdHidesAreNotLost(t *testing.T) {
	t.Setenv(api.GPUsVariable, "nvidia::1")
	t.Setenv("NVIDIA_VISIBLE_DEVICES", "GPU-own")
	scenario(t, "a privileged container", func(g rig) {
		p := g.withDevices()
		p.set("proc/self/mounts", "tmpfs /dev tmpfs rw 0 0")
		p.set("proc/driver/nvidia/gpus/0000:43:00.0/information", "Device Minor: 1\nGPU UUID: GPU-own")
		p.set("dev/nvidia1", "")
		p.start().ready().remove("dev/nvidia0")
		time.Sleep(time.Minute)
		g.expectNode(idle)
	})
}

func TestADrainForASickMachineStaysWithThatMachine(t *testing.T) {
	const sick = string(lifecycle.NodeUnhealthy) + " : KernelDeadlock"
	for machine, want := range map[string]string{"m1": sick, "m2": ""} {
		scenario(t, machine, func(g rig) {
			first := g.worker()
			g.admin("root", "State=DRAIN", "Reason="+sick)
			first.terminate()
			next := g.newPod()
			next.Machine = machine
			next.start().ready()
			expect.Equal(g.t, "the reason", g.Node("n").Reason, want)
			expect.Equal(g.t, "Slurm sends a job", g.Schedule("7", "n"), want == "")
		})
	}
}
