package featuresource_test

import (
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
		"empty":  func(path string) error { return os.WriteFile(path, nil, 0o600) },
		"binary": func(path string) error { return os.WriteFile(path, []byte("\x00\xff"), 0o600) },
		"huge":   func(path string) error { return os.WriteFile(path, make([]byte, 5<<20), 0o600) },
		"pipe":   func(path string) error { return syscall.Mkfifo(path, 0o600) },
		"folder": func(path string) error { return os.Mkdir(path, 0o700) },
		"loop":   func(path string) error { return os.Symlink(filepath.Base(path), path) },
	}
	for file, lost := range map[string][]string{
		"/sys/module/nvidia/version":              {"gpu.driver", "cuda.version", "cuda.code"},
		"/sys/bus/pci/devices/0000:02:00.0/class": nil,
		"/usr/local/cuda-12.2/version.json":       nil,
	} {
		for name, damage := range damages {
			t.Run(name+file, func(t *testing.T) {
				root, labels := extract(t, "dgx-h100")
				expect.NoError(t, os.Remove(root+file))
				expect.NoError(t, damage(root+file))
				got, err := detect(t, root)
				expect.ErrorContains(t, err, filepath.Base(file))
				if diff := cmp.Diff(without(labels, lost...), got); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
			})
		}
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
