package scontrol

import (
	"context"
	"regexp"
	"strings"
)

var (
	// header is the part of a script in which sbatch looks for options.
	header = regexp.MustCompile(`\A(?:[ \t\r]*(?:#.*)?\n)*`)
	// signalOption is like --signal=B:USR1@90.
	signalOption = regexp.MustCompile(`(?m)^#SBATCH[ \t](?:[^#\n]*[ \t])?--signal[= \t]+["']?(?i:([RB]*:)?(?:SIG)?(\w+))`)
)

// Warn tells a job that it is about to end, and ends none that has not asked for that.
//
// The job gets the signal of its script's --signal, where it would before its time limit. Slurm shows that option nowhere else.
// Any other job gets SIGURG, which a process ignores unless it has a handler.
func (c Cluster) Warn(ctx context.Context, id, message string) error {
	name, _, err := c.identify(ctx, id)
	if err != nil {
		return err
	}
	script, _ := c(ctx, "scontrol", "write", "batch_script", id, "-") // An interactive job has none.
	_, _ = c(ctx, "scontrol", "notify", id, message)                  // An allocation without a step has nobody to read it.
	_, err = c(ctx, "scancel", append(signalFlags(script), name)...)
	return err
}

func signalFlags(script string) []string {
	flags := []string{"--signal=URG", "--full"}
	for _, option := range signalOption.FindAllStringSubmatch(header.FindString(script), -1) {
		switch where, signal := strings.ToUpper(option[1]), strings.ToUpper(option[2]); {
		case signal == "KILL" || signal == "9":
		case strings.Contains(where, "B"):
			flags = []string{"--signal=" + signal, "--batch"}
		default:
			flags = []string{"--signal=" + signal}
		}
	}
	return flags
}
