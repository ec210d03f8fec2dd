package agent

import (
	"cmp"
	"errors"
	"os"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// The variables that tell Slurm's commands where the configuration is.
const confVariable, serverVariable = "SLURM_CONF", "SLURM_CONF_SERVER"

// Follow takes the node's name and the configuration from the command line of a slurmd that is yet to start.
func (a *Agent) Follow(args []string) error {
	options := slurm.Slurmd.Options(args)
	if err := a.follow(options["-N"], options["-f"]); err != nil || options["-f"] != "" || options["--conf-server"] == "" {
		return err
	}
	// SLURM_CONF can only name slurmd's cache, which does not exist yet.
	return errors.Join(os.Unsetenv(confVariable), os.Setenv(serverVariable, cmp.Or(os.Getenv(serverVariable), options["--conf-server"])))
}

// followSlurmd takes them from the slurmd that runs in this container, whatever script has started it.
func (a *Agent) followSlurmd() error {
	pids := a.proc.find(slurm.Slurmd.Program)
	if len(pids) == 0 {
		return waiting(api.Missing, "slurmd is not running")
	}
	options := slurm.Slurmd.Options(strings.Split(a.proc.read(pids[0], "cmdline"), "\x00"))
	conf := options["-f"]
	for variable := range strings.SplitSeq(a.proc.read(pids[0], "environ"), "\x00") {
		if path, ok := strings.CutPrefix(variable, confVariable+"="); ok {
			conf = cmp.Or(conf, path)
		}
	}
	return a.follow(options["-N"], conf)
}

// follow points this process's commands at a node and a slurm.conf. Either may be empty.
func (a *Agent) follow(name, conf string) error {
	if slurm.IsNodeName(name) {
		a.Name = name
	}
	if conf == "" {
		return nil
	}
	return os.Setenv(confVariable, conf)
}
