package agent

import (
	"cmp"
	"errors"
	"os"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// The variables that tell Slurm's commands where the configuration is.
const confVariable, serverVariable = "SLURM_CONF", "SLURM_CONF_SERVER"

// follow points this process's commands at the node and the configuration of a slurmd, whatever script has started it.
// It changes nothing for a slurmd that is not known.
func (a *Agent) follow(args, environment []string) (err error) {
	options, variables := slurm.Slurmd.Options(args), variablesOf(environment)
	if name := options["-N"]; name != a.name && slurm.IsNodeName(name) {
		a.nameLock.Lock()
		a.name = name
		a.nameLock.Unlock()
	}
	if path := variables["PATH"]; path != "" {
		err = os.Setenv("PATH", path)
	}
	switch conf := cmp.Or(options["-f"], variables[confVariable]); {
	case options["--conf-server"] != "" && options["-f"] == "":
		// SLURM_CONF could only name slurmd's cache, which does not exist before slurmd has started.
		return errors.Join(err, os.Unsetenv(confVariable), os.Setenv(serverVariable, cmp.Or(variables[serverVariable], options["--conf-server"])))
	case conf != "":
		return errors.Join(err, os.Setenv(confVariable, conf))
	}
	return err
}

func variablesOf(environment []string) map[string]string {
	variables := map[string]string{}
	for _, variable := range environment {
		key, value, _ := strings.Cut(variable, "=")
		variables[key] = value
	}
	return variables
}
