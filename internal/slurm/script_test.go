package slurm

import (
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestADaemonIsFoundInAScript(t *testing.T) {
	const none = "not found"
	for script, want := range map[string]string{
		"slurmd":                         "",
		"munged && exec slurmd -D&":      "-D",
		"slurmd -C\r\nslurmd -D\r\n":     "-D",
		"gosu root /usr/sbin/slurmd -D":  "-D",
		"/slurmgate/bin/run-slurmd -N a": "-N|a",
		"slurmd -D \\\n  --conf 'A=b;c D=\\' -f \"a\\\"b\" '' a#b # -Z": `-D|--conf|A=b;c D=\|-f|a"b||a#b`,
		"# slurmd -D\nsleep 1":         none,
		"echo 'slurmd -D'":             none,
		"pgrep slurmd":                 none,
		"rm /var/spool/slurmd -r":      none,
		"slurmd -f 'open":              none,
		"slurmd -D; sleep 1; echo a b": "-D",
		"slurmd" + strings.Repeat(" -v", longestCommand) + "; wait": "-v" + strings.Repeat("|-v", longestCommand-2),
		"slurmd -D \\": `-D|\`,
		strings.Repeat(" ", longestScript) + "slurmd": none,
	} {
		t.Run(strings.TrimSpace(script), func(t *testing.T) {
			got := none
			if arguments, found := Slurmd.Arguments([]string{"bash", "-euc", script}); found {
				got = strings.Join(arguments, "|")
			}
			expect.Equal(t, "the arguments", got, want)
		})
	}
}
