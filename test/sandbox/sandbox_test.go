package sandbox_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// starterVariable makes the test program a process that starts a sandbox and never stops it.
const starterVariable = "SANDBOX_TEST_STARTER"

func TestMain(m *testing.M) {
	if code, ok := sandbox.LeftOut("the sandbox's own tests"); ok {
		os.Exit(code)
	}
	if os.Getenv(starterVariable) == "" {
		os.Exit(m.Run())
	}
	box, err := sandbox.Start(context.Background(), sandbox.Options{Progress: os.Stderr})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(box.Dir())
	_, _ = os.Stdin.Read(make([]byte, 1)) // The test holds the other end.
	_ = box.Stop()
}

// processesOf counts the running programs that have dir on their command line.
func processesOf(dir string) (count int) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if commandLine, _ := os.ReadFile(file); strings.Contains(string(commandLine), dir) {
			count++
		}
	}
	return count
}

func TestNothingIsLeftHoweverTheStarterEnds(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			starter := exec.CommandContext(t.Context(), os.Args[0])
			starter.Env, starter.Stderr = append(os.Environ(), starterVariable+"=1"), os.Stderr
			starter.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			_, err := starter.StdinPipe()
			expect.NoError(t, err)
			output, err := starter.StdoutPipe()
			expect.NoError(t, err)
			expect.NoError(t, starter.Start())
			var dir string
			_, err = fmt.Fscanln(output, &dir)
			expect.NoError(t, err)
			if n := processesOf(dir); n < 10 {
				t.Fatalf("only %d processes run in %s", n, dir)
			}

			// As a terminal does for Ctrl-C, signal the whole group.
			expect.NoError(t, syscall.Kill(-starter.Process.Pid, signal))
			expect.ErrorContains(t, starter.Wait(), signal.String())
			expect.Eventually(t, "processes: 0, directory: false", func() string {
				_, err := os.Stat(dir)
				return fmt.Sprintf("processes: %d, directory: %v", processesOf(dir), err == nil)
			})
		})
	}
}
