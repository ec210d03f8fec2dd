// Package scontrol reads and changes Slurm with its own commands, which speak
// the right protocol version and hold the Pod's credentials.
package scontrol

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Cluster runs one of Slurm's commands, and returns its standard output, also with an error. The command must get TimeFormat.
type Cluster func(ctx context.Context, program string, args ...string) (string, error)

// TimeFormat is the variable that makes the commands print Unix time, which no time zone changes.
const TimeFormat = "SLURM_TIME_FORMAT=%s"

// commandTimeout is above Slurm's own time-outs, and ends a command that hangs all the same.
const commandTimeout = 2 * time.Minute

// usersVariable matches the variables that would send a command to another cluster, filter its output, or change its format.
var usersVariable = regexp.MustCompile(`^(SQUEUE_|SCONTROL_|SINFO_|SLURM_(CLUSTERS|JSON|YAML)=)`)

// Local is the Cluster that the PATH and the environment point to.
func Local(ctx context.Context, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	// Without SLURM_BITSTR_LEN, squeue cuts off a long list of an array's tasks.
	environment := append(slices.DeleteFunc(os.Environ(), usersVariable.MatchString), TimeFormat, "SLURM_BITSTR_LEN=0")
	if file := ConfigIn(ctx); file != "" {
		environment = append(environment, "SLURM_CONF="+file)
	}
	command := exec.CommandContext(ctx, program, args...) //nolint:gosec // The programs are named in this package.
	command.Env = environment
	if lines := InputIn(ctx); len(lines) > 0 {
		command.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	}
	var stdout, stderr strings.Builder
	command.Stdout, command.Stderr = &stdout, &stderr
	err := command.Run()
	if said := strings.Fields(fmt.Sprintf("%.300s %.300s", stderr.String(), stdout.String())); err != nil && len(said) > 0 {
		err = fmt.Errorf("%s says: %.300s", program, strings.Join(said, " "))
	}
	return stdout.String(), err
}

// Settings are those of the running slurmctld.
type Settings struct {
	ClusterName, SlurmUser, Version string
	SlurmdPort                      uint16
	// Hosts are the names and addresses of SlurmctldHost and SlurmctldAddr, with commas.
	Hosts string
}

// Settings asks the controller.
func (c Cluster) Settings(ctx context.Context) (s Settings, err error) {
	config, err := c.config(ctx)
	s.ClusterName, s.SlurmdPort = config["ClusterName"], parsePort(config["SlurmdPort"])
	s.Version, s.Hosts = config["SLURM_VERSION"], config["SlurmctldAddr"]
	for i := 0; config[fmt.Sprintf("SlurmctldHost[%d]", i)] != ""; i++ {
		// The value is like controller-0(controller).
		s.Hosts += "," + strings.NewReplacer("(", ",", ")", "").Replace(config[fmt.Sprintf("SlurmctldHost[%d]", i)])
	}
	s.SlurmUser, _, _ = strings.Cut(config["SlurmUser"], "(")
	if err == nil && (s.ClusterName == "" || s.SlurmdPort == 0) {
		return s, errors.New("scontrol shows no ClusterName or SlurmdPort")
	}
	return s, err
}

// config returns the running configuration, by key.
func (c Cluster) config(ctx context.Context) (map[string]string, error) {
	output, err := c(ctx, "scontrol", "show", "config")
	config := map[string]string{}
	for line := range strings.Lines(output) {
		key, value, _ := strings.Cut(line, "=")
		config[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return config, err
}

func parsePort(text string) uint16 {
	port, _ := strconv.ParseUint(text, 10, 16) // Zero is none.
	return uint16(port)
}

// parseTime returns zero for Slurm's words, such as None and Unknown.
func parseTime(text string) time.Time {
	if seconds, err := strconv.ParseInt(text, 10, 64); err == nil && seconds > 0 {
		return time.Unix(seconds, 0).UTC()
	}
	return time.Time{}
}
