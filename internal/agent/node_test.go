package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os/exec"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/expect"
)

func agentOf(t *testing.T, s *slurmtest.Slurm, output io.Writer) *nodeAgent {
	return newNodeAgent(Options{Name: "n", StateDir: t.TempDir()}, s.Run, log.New(output, "", 0))
}

const (
	drained  = `update State=DRAIN Reason="slurmgate: its Pod is being replaced"; `
	replaced = `update State=DOWN Reason="slurmgate: its Pod is being replaced"; delete`
)

func TestClearingDeletesOnlyADynamicNodeAndKeepsOnlyAnAdminsHold(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		record, changes string
		held            hold
	}{
		{"", "", hold{}},
		{"State=IDLE+DRAIN ThreadsPerCore=1\nComment=State=IDLE+DYNAMIC_NORM", "", hold{}},
		{"State=IDLE+DYNAMIC_FUTURE", "", hold{}},
		{"State=MIXED+DYNAMIC_NORM ThreadsPerCore=1", drained + replaced, hold{}},
		{"State=IDLE+DRAIN+DYNAMIC_NORM\nReason=bad [fan] State=x [ann@2026-01-01T00:00:00]", `update State=DOWN Reason="bad [fan] State=x"; delete`, hold{slurm.Drain, "bad [fan] State=x"}},
		{"State=DOWN+DYNAMIC_NORM\nReason=repair [ann@now]", "delete", hold{slurm.Down, "repair"}},
		{"State=DOWN+FAIL+DYNAMIC_NORM\nReason=disk [ann@now]", "delete", hold{slurm.Fail, "disk"}},
		{"State=DOWN+DYNAMIC_NORM+NOT_RESPONDING\nReason=Not responding [slurm@now]", drained + "delete", hold{}},
		{"State=DOWN+DRAIN+DYNAMIC_NORM\nReason=slurmgate: its Pod has stopped [root@now]", "delete", hold{}},
		{"State=IDLE+DRAIN+DYNAMIC_NORM+NOT_RESPONDING\nReason=slurmgate: its Pod has stopped [root@now]", replaced, hold{}},
		{"State=IDLE+DRAIN+DYNAMIC_NORM+INVALID_REG\nReason=gres/gpu count reported lower than configured (0 < 1) [slurm@now]", replaced, hold{}},
		{"State=DOWN+DRAIN+DYNAMIC_NORM+INVALID_REG\nReason=repair [ann@now]", "delete", hold{slurm.Drain, "repair"}},
	} {
		s := &slurmtest.Slurm{Record: c.record}
		m := agentOf(t, s, io.Discard)
		expect.NoError(t, m.clear(t.Context()))
		held, err := m.held.load()
		expect.NoError(t, err)
		expect.Equal(t, c.record, s.Changes(), c.changes)
		expect.Equal(t, c.record, held, c.held)
	}
}

func TestTheDeleteWaitsForTheNodesJobsAndNoOthers(t *testing.T) {
	t.Parallel()
	s := &slurmtest.Slurm{Record: "State=ALLOCATED+DYNAMIC_NORM", Completing: []string{
		// Job 7 is the node's, and 8 may have been. The others are not, and on a busy cluster never end.
		"8 \n9 m\n", "7 m\n", "8 \n", "9 m\n10 \n", "7 m\n",
	}}
	expect.NoError(t, agentOf(t, s, io.Discard).clear(t.Context()))
	expect.Equal(t, "the order", s.Changes(), drained+"(asked); "+strings.Replace(replaced, "; ", "; (asked); (asked); (asked); ", 1))
}

func TestAnImageWithoutScontrolFailsAtOnce(t *testing.T) {
	t.Parallel()
	m := agentOf(t, &slurmtest.Slurm{}, io.Discard)
	m.node.Run = func(ctx context.Context, _ string, _ ...string) (string, error) {
		return scontrol.Exec(ctx, "no-such-scontrol")
	}
	if err := m.clear(t.Context()); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

func TestKeeping(t *testing.T) {
	t.Parallel()
	const (
		here    = "NodeAddr=10.0.0.1 NodeHostName=n\nState=IDLE+DYNAMIC_NORM"
		stopped = `update State=DRAIN Reason="slurmgate: its Pod has stopped"; update State=DOWN Reason="slurmgate: its Pod has stopped"`
		drain   = `update State=DRAIN Reason="fan"`
	)
	for name, c := range map[string]struct {
		held                      hold
		registered, last, changes string
	}{
		"a stop":              {hold{}, here, here, stopped},
		"a static node":       {hold{}, "State=IDLE", "State=IDLE", ""},
		"a successor":         {hold{}, here, strings.Replace(here, ".1", ".2", 1), ""},
		"a drain":             {hold{slurm.Drain, "fan"}, here, here + "+DRAIN\nReason=fan", drain + `; update State=DOWN Reason="fan"`},
		"a drain, undone":     {hold{slurm.Drain, "fan"}, here, here, drain + "; " + stopped},
		"a drain, no slurmd":  {hold{slurm.Drain, "fan"}, "", "", "create State=FUTURE; " + drain + `; update State=DOWN Reason="fan"`},
		"no drain, no slurmd": {hold{}, "", "", ""},
	} {
		s := &slurmtest.Slurm{}
		var output expect.Buffer
		m := agentOf(t, s, &output)
		expect.NoError(t, m.held.save(c.held))
		ctx, stop := context.WithCancel(t.Context())
		go func() { fmt.Fprintln(&output, "ended:", m.keep(ctx)) }()
		expect.Eventually(t, "waiting for slurmd to register", output.String)
		s.SetRecord(c.registered)
		if c.registered != "" {
			expect.Eventually(t, "n is registered", output.String)
		}
		s.SetRecord(c.last)
		stop()
		expect.Eventually(t, "ended: <nil>", output.String)
		expect.Equal(t, name, s.Changes(), c.changes)
	}
}
