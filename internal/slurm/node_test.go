package slurm

import (
	"maps"
	"strings"
	"testing"
)

func TestSlurmdsOptionsAreReadAsGetoptDoes(t *testing.T) {
	for line, want := range map[string]map[string]string{
		"-DZN n1":                {"-D": "", "-Z": "", "-N": "n1"},
		"-DNn1 -vv":              {"-D": "", "-N": "n1", "-v": ""},
		"-L -N -f x":             {"-L": "-N", "-f": "x"},
		"-F -N n1":               {"-F": "", "-N": "n1"},
		"-FN1":                   {"-F": "N1"},
		"--conf -Nx --extra=-Ny": {"--conf": "-Nx", "--extra": "-Ny"},
		"-D -- -N n1":            {"-D": ""},
		"-N":                     {},
	} {
		t.Run(line, func(t *testing.T) {
			if got := Slurmd.Options(strings.Fields(line)); !maps.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}
