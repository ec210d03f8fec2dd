package featuresource_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slurmgate/slurmgate/featuresource"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/machines"
)

// extract returns a machine's root and the labels that it must get.
func extract(t testing.TB, machine string) (root, labels string) {
	t.Helper()
	root = t.TempDir()
	labels, err := machines.Extract(machine, root)
	expect.NoError(t, err)
	return root, labels
}

// detect returns the labels of root as lines, having checked that Kubernetes takes them.
func detect(t testing.TB, root string) (string, error) {
	t.Helper()
	features, err := featuresource.Detect(root)
	var lines strings.Builder
	for _, f := range features {
		if problems := append(validation.IsQualifiedName(f.Name), validation.IsValidLabelValue(f.Value)...); len(problems) > 0 {
			t.Errorf("%+v: %q", f, problems)
		}
		lines.WriteString(f.Name + "=" + f.Value + "\n")
	}
	return lines.String(), err
}

// without returns labels less those whose names start with one of prefixes.
func without(labels string, prefixes ...string) string {
	var kept strings.Builder
lines:
	for line := range strings.Lines(labels) {
		for _, prefix := range prefixes {
			if strings.HasPrefix(line, "slurmgate.io/"+prefix) {
				continue lines
			}
		}
		kept.WriteString(line)
	}
	return kept.String()
}

func TestEveryMachineGetsItsLabelsEveryTime(t *testing.T) {
	for _, machine := range machines.Names() {
		t.Run(machine, func(t *testing.T) {
			root, want := extract(t, machine)
			for range 20 {
				got, err := detect(t, root)
				if diff := cmp.Diff(want, got); diff != "" || err != nil {
					t.Fatalf("error %v, labels (-want +got):\n%s", err, diff)
				}
			}
		})
	}
}

func TestThisMachine(t *testing.T) {
	got, _ := detect(t, "/") // What can be read depends on who runs the test.
	expect.Contains(t, got, "slurmgate.io/detected=true\n")
}

func TestABadFileCostsOnlyItsOwnLabels(t *testing.T) {
	damages := map[string]func(path string) error{
		"empty":     func(path string) error { return os.WriteFile(path, nil, 0o600) },
		"cut short": func(path string) error { return os.WriteFile(path, []byte("0x"), 0o600) },
		"binary":    func(path string) error { return os.WriteFile(path, []byte("\x00\xff"), 0o600) },
		"huge":      func(path string) error { return os.WriteFile(path, make([]byte, 5<<20), 0o600) },
		"pipe":      func(path string) error { return syscall.Mkfifo(path, 0o600) },
		"directory": func(path string) error { return os.Mkdir(path, 0o700) },
		"loop":      func(path string) error { return os.Symlink(filepath.Base(path), path) },
	}
	for file, lost := range map[string][]string{
		"/sys/module/nvidia/version":                      {"gpu.driver", "cuda.version", "cuda.code"},
		"/sys/bus/pci/devices/0000:02:00.0/class":         nil,
		"/proc/1/mountinfo":                               {"storage.lustre"},
		"/sys/block/nvme0n1/size":                         {"storage.local-gb"},
		"/sys/class/infiniband/mlx5_0/ports/1/state":      nil,
		"/sys/class/infiniband/mlx5_0/ports/1/link_layer": nil,
		"/usr/local/cuda-12.2/version.json":               nil,
	} {
		for name, damage := range damages {
			t.Run(name+file, func(t *testing.T) {
				root, labels := extract(t, "dgx-h100")
				expect.NoError(t, os.Remove(root+file))
				expect.NoError(t, damage(root+file))
				got, err := detect(t, root)
				expect.ErrorContains(t, err, filepath.Base(file))
				// What is left of the disks has a size too.
				got = strings.Replace(got, "slurmgate.io/storage.local-gb=3840\n", "", 1)
				if diff := cmp.Diff(without(labels, lost...), got); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
			})
		}
	}
}

func TestAnL4TReleaseIsNoDriverEvenWithoutADeviceTree(t *testing.T) {
	root, labels := extract(t, "jetson-orin")
	expect.NoError(t, errors.Join(os.RemoveAll(root+"/sys"), os.Remove(root+"/etc/nv_tegra_release")))
	got, err := detect(t, root)
	expect.NoError(t, err)
	if diff := cmp.Diff(without(labels, "gpu.", "locality"), without(got, "locality")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestLinksCannotLeadOutsideTheRoot(t *testing.T) {
	outside := t.TempDir()
	expect.WriteFile(t, outside+"/version.txt", "CUDA Version 9.9.9")
	for _, target := range []string{outside, strings.Repeat("../", 20) + outside} {
		root, want := extract(t, "cpu-server")
		expect.NoError(t, os.MkdirAll(root+"/usr/local", 0o700))
		expect.NoError(t, os.Symlink(target, root+"/usr/local/cuda"))
		if got, err := detect(t, root); got != want || err != nil {
			t.Errorf("a link to %s gave %v and:\n%s", target, err, got)
		}
	}
}

// largeHost is the H100 machine with 300 PCI devices, each behind a link as in sysfs, and 2,000 mounts.
func largeHost(t testing.TB) string {
	t.Helper()
	root, _ := extract(t, "dgx-h100")
	devices := root + "/sys/bus/pci/devices"
	existing, err := os.ReadDir(devices)
	expect.NoError(t, err)
	for i := len(existing); i < 300; i++ {
		address := fmt.Sprintf("0001:%02x:%02x.0", i/32, i%32)
		dir := "devices/pci0001:00/0001:00:01.0/" + address
		expect.WriteFile(t, root+"/sys/"+dir+"/class", "0x060400\n")
		expect.NoError(t, os.Symlink("../../../"+dir, devices+"/"+address))
	}
	table := expect.ReadFile(t, root+"/proc/1/mountinfo")
	for i := strings.Count(table, "\n"); i < 2000; i++ {
		table += fmt.Sprintf("%d 25 0:%[1]d / /var/lib/kubelet/pods/%036[1]d/volumes/kubernetes.io~csi/data/mount rw,relatime shared:%[1]d - %s source rw,size=65536k\n",
			1000+i, []string{"tmpfs", "overlay", "nsfs", "nfs4"}[i%4])
	}
	expect.WriteFile(t, root+"/proc/1/mountinfo", table)
	return root
}

func BenchmarkDetect(b *testing.B) {
	root := largeHost(b)
	b.ReportAllocs()
	for b.Loop() {
		_, err := featuresource.Detect(root)
		expect.NoError(b, err)
	}
}
