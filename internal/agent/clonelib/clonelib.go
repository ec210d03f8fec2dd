// Package clonelib has the library that slurmd loads. It keeps sbatch --export=NONE from ending slurmd (src/clone.c),
// and jobs from being pinned to cores that are not their Pod's (src/unpin.c). It also gives jobs the container's MPS variables (src/mps.c).
//
// The builds are committed, so that building slurmgate needs no C compiler.
package clonelib

import (
	"embed"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api"
)

//go:generate src/build
//go:embed *.so
var builds embed.FS

// Content returns the library for this architecture.
func Content() ([]byte, error) { return builds.ReadFile(runtime.GOARCH + ".so") }

// Variable is how the dynamic linker is told to load a library first.
const Variable = "LD_PRELOAD"

// Preload returns an environment that loads the library beside this program, if it is there.
func Preload(environment []string) []string {
	self, _ := os.Executable() // Without it, no library is found.
	library := filepath.Join(filepath.Dir(self), api.CloneLibrary)
	if _, err := os.Stat(library); err != nil {
		return environment
	}
	return With(environment, library)
}

// With returns an environment that loads the library at path, besides any that it loads already.
func With(environment []string, path string) []string {
	environment = slices.Clone(environment)
	for i, variable := range environment {
		if others, ok := strings.CutPrefix(variable, Variable+"="); ok && strings.Contains(others, path) {
			return environment
		} else if ok {
			environment[i] = strings.TrimSuffix(Variable+"="+path+":"+others, ":")
			return environment
		}
	}
	return append(environment, Variable+"="+path)
}
