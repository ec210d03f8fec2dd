package gate

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
	"github.com/slurmgate/slurmgate/test/expect"
)

// slurmStandIn stands in for the commands, for the states and orders that real Slurm is hard to hold in.
type slurmStandIn struct {
	mu sync.Mutex
	// record is what scontrol shows after the node's name; empty if there is none.
	record     string
	completing []string
	changes    []string
	log        expect.Buffer
}

func (s *slurmStandIn) run(_ context.Context, program string, args ...string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch line := strings.Join(args, " "); {
	case strings.Contains(line, "show node") && s.record == "":
		return "Node n not found\n", errors.New("exit status 1")
	case strings.Contains(line, "show node"):
		return "NodeName=n\n   " + s.record + "\n", nil
	case strings.Contains(line, "--nodelist=n"):
		return "7\n", nil
	case program == "squeue" && len(s.completing) > 0:
		answer := s.completing[0]
		s.completing, s.changes = s.completing[1:], append(s.changes, "(asked)")
		return answer, nil
	case program == "scontrol":
		s.changes = append(s.changes, strings.Replace(line, " NodeName=n", "", 1))
	}
	return "", nil
}

func (s *slurmStandIn) show(record string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.record = record
}

func (s *slurmStandIn) changed() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.changes, "; ")
}

func (s *slurmStandIn) manager(t *testing.T) *manager {
	return &manager{&progress{logger: log.New(&s.log, "", 0)}, scontrol.Node{Name: "n", Run: s.run}, holdFile(t.TempDir() + "/hold")}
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
		s := &slurmStandIn{record: c.record}
		m := s.manager(t)
		expect.NoError(t, m.clear(t.Context()))
		held, err := m.held.load()
		expect.NoError(t, err)
		expect.Equal(t, c.record, s.changed(), c.changes)
		expect.Equal(t, c.record, held, c.held)
	}
}

func TestTheDeleteWaitsForTheNodesJobsAndNoOthers(t *testing.T) {
	t.Parallel()
	s := &slurmStandIn{record: "State=ALLOCATED+DYNAMIC_NORM", completing: []string{
		// Job 7 is the node's, and 8 may have been. The others are not, and on a busy cluster never end.
		"8 \n9 m\n", "7 m\n", "8 \n", "9 m\n10 \n", "7 m\n",
	}}
	expect.NoError(t, s.manager(t).clear(t.Context()))
	expect.Equal(t, "the order", s.changed(), drained+"(asked); "+strings.Replace(replaced, "; ", "; (asked); (asked); (asked); ", 1))
}

func TestAnImageWithoutScontrolFailsAtOnce(t *testing.T) {
	t.Parallel()
	m := new(slurmStandIn).manager(t)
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
		s := &slurmStandIn{}
		m := s.manager(t)
		expect.NoError(t, m.held.save(c.held))
		ctx, stop := context.WithCancel(t.Context())
		go func() { fmt.Fprintln(&s.log, "ended:", m.keep(ctx)) }()
		expect.Eventually(t, "waiting for slurmd to register", s.log.String)
		if s.show(c.registered); c.registered != "" {
			expect.Eventually(t, "n is registered", s.log.String)
		}
		s.show(c.last)
		stop()
		expect.Eventually(t, "ended: <nil>", s.log.String)
		expect.Equal(t, name, s.changed(), c.changes)
	}
}
