// Package clonelib has the library that keeps sbatch --export=NONE from ending slurmd. src/clone.c says how.
//
// The builds are committed, so that building slurmgate needs no C compiler.
package clonelib

import (
	"embed"
	"runtime"
	"slices"
	"strings"
)

//go:generate src/build
//go:embed *.so
var builds embed.FS

// Content returns the library for this architecture.
func Content() ([]byte, error) { return builds.ReadFile(runtime.GOARCH + ".so") }

// Variable is how the dynamic linker is told to load a library first.
const Variable = "LD_PRELOAD"

// Preload returns an environment that loads the library at path, besides any that it loads already.
func Preload(environment []string, path string) []string {
	environment = slices.Clone(environment)
	for i, variable := range environment {
		if others, ok := strings.CutPrefix(variable, Variable+"="); ok {
			environment[i] = strings.TrimSuffix(Variable+"="+path+":"+others, ":")
			return environment
		}
	}
	return append(environment, Variable+"="+path)
}
