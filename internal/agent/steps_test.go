package agent

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/test/expect"
)

// countQuestions has each look at the node take a time, as that of a large cluster does.
func (g rig) countQuestions(took time.Duration) *atomic.Int64 {
	var questions atomic.Int64
	g.Before(func(command string) error {
		if strings.Contains(command, "show node") {
			questions.Add(1)
			time.Sleep(took)
		}
		return nil
	})
	return &questions
}

func TestADrainAsksLessOftenTheLargerTheClusterIs(t *testing.T) {
	for took, want := range map[time.Duration]int64{0: 120, 20 * time.Millisecond: 60, 200 * time.Millisecond: 6} {
		scenario(t, took.String(), func(g rig) {
			p := g.worker()
			p.startJob()
			hook := p.drain()
			questions := g.countQuestions(took)
			time.Sleep(10 * time.Minute)
			// A question is due at both ends of that time, and may or may not count.
			if got := questions.Load(); got < want-1 || got > want+1 {
				g.t.Errorf("%d questions in ten minutes, want %d", got, want)
			}

			p.endJob()
			time.Sleep(stepInterval + fastInterval + took + time.Millisecond)
			expect.Equal(g.t, "the hook has ended with the last step", len(hook.done), 1)
		})
	}
}

func TestAJobOfManyStepsMakesFewQuestions(t *testing.T) {
	scenario(t, "one each second", func(g rig) {
		p := g.worker()
		g.run()
		hook := p.drain()
		questions := g.countQuestions(200 * time.Millisecond)
		for range 90 {
			p.addProcess(stepPID, 1, process.StepDaemon)
			time.Sleep(500 * time.Millisecond)
			p.removeProcess(stepPID)
			time.Sleep(500 * time.Millisecond)
		}
		if n := questions.Load(); n > 8 {
			g.t.Errorf("%d questions for 90 steps", n)
		}
		g.EndJob("7")
		hook.ends()
	})
}
