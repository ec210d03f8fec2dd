// Package released tests two promises: the names that the manual of release f08d572 documents
// still work, and the files and Pods that users have stored can still be read.
//
// It does not fix what the programs write. Take a name out of testdata only together with
// an entry under "Breaking changes" in CHANGELOG.md.
package released

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/machines"
)

// run returns the standard output of a command that must succeed.
func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, &stderr)
	}
	return string(output)
}

// start runs a server until the test ends.
func start(t *testing.T, env []string, program string, args ...string) {
	t.Helper()
	var log expect.Buffer
	command := exec.CommandContext(t.Context(), program, args...)
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), env...), &log, &log
	expect.NoError(t, command.Start())
	t.Cleanup(func() {
		_ = command.Wait() // The end of the test's context has killed it.
		if t.Failed() {
			t.Logf("%s:\n%s", command, &log)
		}
	})
}

// machineRoot returns a directory with the files of a simulated host.
func machineRoot(t *testing.T, name string) string {
	t.Helper()
	root := t.TempDir()
	_, err := machines.Extract(name, root)
	expect.NoError(t, err)
	return root
}

// missingLines returns the lines of released that are not in got. A later version may add lines.
func missingLines(got, released string) string {
	var missing strings.Builder
	for line := range strings.Lines(released) {
		if !strings.Contains("\n"+got, "\n"+line) {
			missing.WriteString(line)
		}
	}
	return missing.String()
}

// eventuallyHasLines waits until the text that get returns has each line of a file.
func eventuallyHasLines(t *testing.T, path string, get func() string) {
	t.Helper()
	released := expect.ReadFile(t, path)
	expect.EventuallyEqual(t, "the missing lines of "+path, func() string { return missingLines(get(), released) }, "")
}
