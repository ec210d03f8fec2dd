package featuresource_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

const pci = "/sys/bus/pci/devices/"

// gone stands for a file or a directory that is removed.
const gone = "(gone)"

func TestLabelsPromiseNoMoreThanAPodGets(t *testing.T) {
	const (
		vgpu        = pci + "0002:00:00.0/"
		information = "/proc/driver/nvidia/gpus/0002:00:00.0/information"
		guest       = pci + "0002:00:00.0/"
		otherGuest  = pci + "0003:00:00.0/"
		mode        = "current_compute_partition"
		mig         = "/proc/driver/nvidia/capabilities/"
	)
	for name, c := range map[string]struct {
		machine string
		files   map[string]string
		// want has labels without their prefix; "!" begins one that must be absent.
		want, wantErr string
	}{
		"an A16's vGPU": {
			"vgpu-a10", map[string]string{vgpu + "device": "0x25b6", vgpu + "subsystem_device": "0x1603", information: "Model: \t\t NVIDIA A16-16Q"},
			"gpu.model=a16 gpu.memory-gb=16 gpu.vgpu=true", "",
		},
		"an A2's vGPU, with the same id": {
			"vgpu-a10", map[string]string{vgpu + "device": "0x25b6", vgpu + "subsystem_device": "0x164a", information: "Model: \t\t NVIDIA A2-4Q"},
			"gpu.model=a2 gpu.memory-gb=4 gpu.vgpu=true", "",
		},
		"a vGPU on a MIG instance": {
			"vgpu-a10", map[string]string{vgpu + "device": "0x20b0", vgpu + "subsystem_device": "0x146f", information: "Model: \t\t GRID A100X-1-5C"},
			"gpu.model=a100 gpu.memory-gb=5 gpu.vgpu=true !gpu.mig", "",
		},
		"a vGPU named for more than its card has": {
			"vgpu-a10", map[string]string{vgpu + "device": "0x2941", information: "Model: \t\t NVIDIA GB200-189C"}, "gpu.memory-gb=186 gpu.vgpu=true", "",
		},
		"a vGPU that the driver cannot name": {"vgpu-a10", map[string]string{information: "Model: \t\t Unknown"}, "gpu.vgpu=true !gpu.memory-gb", ""},
		"another maker's board with a vGPU's subsystem": {
			"vgpu-a10", map[string]string{vgpu + "subsystem_vendor": "0x1028", information: "Model: \t\t NVIDIA A10"}, "gpu.memory-gb=24 !gpu.vgpu", "",
		},
		"a card whose information is cut short": {
			"aws-g5", map[string]string{"/proc/driver/nvidia/gpus/0000:00:1e.0/information": "Mod"}, "gpu.model=a10g !gpu.memory-gb", "information",
		},
		"MIG on every card": {
			"a100-mig", map[string]string{mig + "gpu0/mig/gi0/access": "", mig + "gpu1/mig/gi0/access": ""}, "gpu.count=3 gpu.mig=true !gpu.memory-gb", "",
		},
		"MIG instances destroyed": {
			"a100-mig", map[string]string{mig + "gpu2/mig/gi1": gone, mig + "gpu2/mig/gi13": gone}, "gpu.count=3 gpu.memory-gb=80 !gpu.mig", "",
		},
		"MIG on a card of unknown minor": {"a100-mig", map[string]string{"/proc/driver/nvidia/gpus": gone}, "gpu.mig=true !gpu.memory-gb", ""},
		"one AMD card partitioned":       {"azure-mi300x", map[string]string{otherGuest + mode: "DPX"}, "gpu.partition=dpx gpu.memory-gb=96 gpu.count=1", ""},
		"two partition modes": {
			"azure-mi300x", map[string]string{guest + mode: "DPX", otherGuest + mode: "QPX"}, "gpu.partition=qpx gpu.memory-gb=48 gpu.count=2", "",
		},
		"a mode that amdgpu does not know": {"azure-mi300x", map[string]string{guest + mode: "UNKNOWN"}, "gpu.model=mi300x !gpu.partition !gpu.memory-gb", ""},
		"a mode that is cut short":         {"azure-mi300x", map[string]string{guest + mode: "C"}, "gpu.model=mi300x !gpu.partition !gpu.memory-gb", mode},
		"a virtual function with a quarter of its card": {
			"azure-mi300x", map[string]string{otherGuest + "mem_info_vram_total": "51271172096"}, "gpu.memory-gb=48 !gpu.partition", "",
		},
		"an MI250X with the MI250's id": {
			"mi210-sriov", map[string]string{pci + "0000:63:00.0/device": "0x740c", pci + "0000:63:00.0/product_name": "AMD Instinct MI250X"}, "gpu.model=mi250x", "",
		},
		"only a Ryzen's graphics": {"ryzen-desktop", map[string]string{pci + "0000:01:00.0": gone}, "!gpu.present !gpu.vendor !gpu.driver !cuda.version", ""},
		"a small Radeon beside an NVIDIA card": {
			"ryzen-desktop", map[string]string{pci + "0000:01:00.0/device": "0x2684", pci + "0000:0e:00.0/device": "0x699f"},
			"gpu.vendor=nvidia gpu.model=rtx-4090 gpu.count=1 gpu.memory-gb=2", "",
		},
		"a Radeon beside a card of unknown size": {"ryzen-desktop", map[string]string{pci + "0000:0e:00.0/device": "0x699f"}, "gpu.vendor=nvidia !gpu.memory-gb", ""},
		"only an excluded card":                  {"reserved-cards", map[string]string{pci + "0000:3b:00.0": gone}, "!gpu.present !gpu.driver !cuda.version", ""},
		"a new driver with one old card":         {"mixed-workstation", map[string]string{"/sys/module/nvidia/version": "580.82.07"}, "cuda.version=12.9", ""},
		"an HGX B200's NVLink port": {
			"hgx-b300", map[string]string{"/sys/class/infiniband/mlx5_0/board_id": "MT_0000001121"}, "!network.infiniband !network.gbps", "",
		},
		"a real port beside NVLink's": {
			"hgx-b300", map[string]string{"/sys/class/infiniband/mlx5_0/board_id": "MT_0000000838"}, "network.infiniband=true network.gbps=100", "",
		},
		"a kubelet that shows another /etc/alternatives": {"dgx-h100", map[string]string{"/etc/alternatives/cuda": gone}, "cuda.toolkit=12.6", ""},
	} {
		t.Run(name, func(t *testing.T) {
			root, _ := extract(t, c.machine)
			for file, content := range c.files {
				if content == gone {
					expect.NoError(t, os.RemoveAll(root+file))
				} else {
					expect.WriteFile(t, root+file, content+"\n")
				}
			}
			lines, err := detect(t, root)
			if c.wantErr == "" {
				expect.NoError(t, err)
			} else {
				expect.ErrorContains(t, err, c.wantErr)
			}
			got := strings.Fields(strings.ReplaceAll(lines, "slurmgate.io/", ""))
			for _, want := range strings.Fields(c.want) {
				key, absent := strings.CutPrefix(want, "!")
				if absent && strings.Contains(lines, "/"+key+"=") || !absent && !slices.Contains(got, want) {
					t.Errorf("want %s, got %s", want, got)
				}
			}
		})
	}
}
