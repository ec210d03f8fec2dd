// Package launch is run-slurmd. It runs in the Slurm container, which alone sees
// the devices and CPUs that the Pod was given, and becomes a slurmd that declares those.
package launch

import (
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/agent/clonelib"
	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/devices"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Launcher has all that run-slurmd takes from its container.
type Launcher struct {
	Root devices.Root
	// Dir takes the configuration that slurmd is to read.
	Dir    string
	Getenv func(string) string
	// Setenv changes the environment that slurmd gets.
	Setenv func(name, value string) error
	// SlurmdVersion returns what slurmd -V prints.
	SlurmdVersion func() (string, error)
	Log           *log.Logger
}

// Local returns the Launcher of this container.
func Local() *Launcher {
	return &Launcher{
		Root: "/", Dir: api.LaunchDir, Getenv: os.Getenv, Setenv: os.Setenv, Log: log.New(os.Stderr, api.RunSlurmd+": ", 0),
		SlurmdVersion: func() (string, error) {
			output, err := exec.Command(slurm.Slurmd.Program, "-V").Output() //nolint:noctx,gosec // It prints one line.
			return string(output), err
		},
	}
}

// Run replaces this process with slurmd. It returns only if that fails.
func (l *Launcher) Run(args []string) error {
	command, err := l.Command(args)
	if err != nil {
		return err
	}
	return process.Become(process.Command{Args: command, Env: clonelib.Preload(os.Environ())})
}

// Command prepares for slurmd, and returns its command line. args are the user's, and come before those that must win.
func (l *Launcher) Command(args []string) ([]string, error) {
	options := slurm.Slurmd.Options(args)
	facts := l.Getenv(api.NodeConfVariable)
	node, own := parseNodeConf(facts), parseNodeConf(strings.Replace(options["--conf"], facts, "", 1))
	node = node.without(layoutKeys...).without("Gres").with(own)
	config := readConfig(FindConfig(options, l.Getenv("SLURM_CONF"), "."))

	gpus, allocations, err := l.findGPUs()
	if err != nil {
		return nil, err
	}
	shards, err := l.countShards(config, node, gpus, allocations)
	if err != nil {
		return nil, err
	}
	node, cpus, pins := l.withCPUs(node, config)
	if pins {
		if err := l.Setenv(api.PinVariable, "true"); err != nil {
			return nil, err
		}
	}
	node = l.withTopology(l.withGres(node, gpus, shards), config)

	command := slices.Concat([]string{slurm.Slurmd.Program, "-D", "-Z"}, args, []string{"--conf", node.String()})
	if l.Getenv(api.ElasticVariable) != "" {
		// Slurm waits for a node that has booted since it asked, and a container has its host's uptime.
		command = append(command, "-b")
	}
	path, err := l.writeConfig(config, gpus, shards)
	if err != nil {
		return nil, err
	}
	if path != "" {
		command = append(command, "-f", path)
	}
	l.Log.Printf("found %s and %s; declaring %s", describe(gpus), cpus, node)
	return command, nil
}

func (l *Launcher) warn(format string, args ...any) { l.Log.Printf("warning: "+format, args...) }
