package main

import (
	"context"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/program"
)

// inContainer runs a script as process 1 of a PID namespace with its own /proc. Hooks signal every process that they can see.
func inContainer(ctx context.Context, script string) *exec.Cmd {
	return exec.CommandContext(ctx, "unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", "[ $$ = 1 ] || exit; "+script)
}

func TestHooksInAContainerWhoseEntrypointIsAShell(t *testing.T) {
	if output, err := inContainer(t.Context(), "true").CombinedOutput(); err != nil {
		t.Skipf("this needs a PID namespace: %v: %s", err, output)
	}
	gate := program.Build(t, "slurmgate-gate")
	// A script that is named slurmd says when it is up, and how it is stopped.
	const slurmd = `printf '#!/bin/sh\ntrap "echo slurmd stops >>said; exit 0" TERM; echo >up; read x <never & wait\n' >slurmd; chmod +x slurmd; mkfifo up never; ./slurmd & read x <up; `
	for name, c := range map[string]struct{ script, want string }{
		"the own hook runs before slurmd is stopped": {
			slurmd + `$GATE drain-node --state-dir=. --attached --grace=1h -- sh -c 'echo own hook >>said'; wait $!`, "own hook\nslurmd stops\n",
		},
		"slurmd is stopped after a hook that fails": {
			slurmd + `$GATE drain-node --state-dir=. --attached --grace=1h -- false; code=$?; wait $!; echo $code >>said`, "slurmd stops\n1\n",
		},
		"what outlasts the grace period is killed": {
			`tail -f /dev/null & $GATE outlive-drain --state-dir=. --attached --grace=1ms; wait $!; echo $? >said`, "137\n",
		},
		"postStart ends as the own hook does": {
			`$GATE attach --state-dir=. --attached -- sh -c 'exit 3'; echo $? >said`, "3\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			container := inContainer(ctx, c.script)
			container.Dir, container.Env = t.TempDir(), []string{"GATE=" + gate, "PATH=" + os.Getenv("PATH")}
			if output, err := container.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			expect.Equal(t, "what happened", expect.ReadFile(t, container.Dir+"/said"), c.want)
		})
	}
}
