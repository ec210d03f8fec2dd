package podspec

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestSlurmdsOptionsAreReadAsGetoptReadsThem(t *testing.T) {
	for line, want := range map[string]string{
		"slurmd -N n1":                   "n1",
		"/usr/sbin/slurmd -Nn1":          "n1",
		"slurmd -DZN n1":                 "n1",
		"slurmd -DvvNn1":                 "n1",
		"slurmd -N n0 -N n1":             "n1",
		"slurmd --conf -Nx -D":           "",
		"slurmd --conf=a -N n1":          "n1",
		"slurmd -L -Nx":                  "",
		"slurmd -FNumber -D":             "",
		"slurmd -F -N n1":                "n1",
		"slurmd -- -N n1":                "",
		"slurmd -N":                      "",
		"wrapper -N x slurmd -D":         "",
		"sh -c slurmd-wrapper.sh -N 100": "",
	} {
		t.Run(line, func(t *testing.T) {
			expect.Equal(t, "-N", Options(&corev1.Container{Command: strings.Fields(line)}, slurm.Slurmd)["-N"], want)
		})
	}
}
