package released

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/program"
)

type command struct {
	Command  string
	Flags    []string
	Defaults map[string]string
}

func TestEveryCommandAcceptsItsFlags(t *testing.T) {
	t.Parallel()
	programs := map[string]string{}
	for _, name := range []string{"slurmgate", "slurmgate-gate", "slurmgate-source"} {
		programs[name] = program.Build(t, name)
		expect.Contains(t, run(t, programs[name], "--version"), name+" ")
	}
	for _, c := range readYAML[[]command](t, "testdata/commands.yaml") {
		t.Run(c.Command, func(t *testing.T) {
			words := strings.Fields(c.Command)
			path, subcommand := programs[words[0]], words[1:]
			// The programs parse the flags before a final --help, and then run nothing.
			help := run(t, path, slices.Concat(subcommand, c.Flags, []string{"--help"})...)
			expect.Contains(t, help, c.Command+" ")
			if exec.CommandContext(t.Context(), path, append(subcommand, "--no-such-flag", "--help")...).Run() == nil {
				t.Error("an unknown flag is accepted too, so this test proves nothing")
			}
			for flag, want := range c.Defaults {
				expect.Equal(t, "the default of --"+flag, defaultOf(help, flag), want)
			}
		})
	}

	t.Run("slurmgate-gate copy", func(t *testing.T) {
		to := t.TempDir()
		run(t, programs["slurmgate-gate"], "copy", "testdata/pools", to)
		expectAsReleased(t, expect.ReadFile(t, to+"/cloud-config"), expect.ReadFile(t, "testdata/pools/cloud-config"))
	})
}

// defaultOf reads the help of both cobra and package flag, which puts the description on a second line.
func defaultOf(help, flag string) string {
	match := regexp.MustCompile(`(?m)^ +(?:-\w, )?--?` + flag + ` .*(?:\n +\t.*)?\(default "?([^"]*?)"?\)$`).FindStringSubmatch(help)
	if match == nil {
		return ""
	}
	return match[1]
}
