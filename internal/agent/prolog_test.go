package agent

import (
	"errors"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestThePrologWaitsOnlyWhileANodeBoots(t *testing.T) {
	const booting, fails = slurm.Allocated | slurm.Cloud | slurm.PoweringUp, slurm.NodeState(0)
	for name, states := range map[string][]slurm.NodeState{
		"an ordinary job":     {slurm.Allocated},
		"a node that boots":   {slurm.Allocated | slurm.PoweredDown, booting, slurm.Allocated | slurm.Cloud},
		"a time-out":          {booting, slurm.Down | slurm.PoweredDown},
		"a cancelled job":     {booting, slurm.Idle | slurm.PoweringUp},
		"slurmctld is silent": {booting, fails},
	} {
		var cluster slurmtest.Slurm
		looks, calls := 0, 0
		cluster.Before(func(command string) error {
			if !strings.Contains(command, "show node") {
				return nil
			}
			state := states[min(looks, len(states)-1)]
			if looks++; state == fails {
				return errors.New("no answer")
			}
			cluster.Put("n", slurm.Node{State: state})
			return nil
		})
		WaitForNodes(t.Context(), cluster.Run, "n", func() { calls++ })
		expect.Equal(t, name+": the calls of the worker controller", calls, len(states)-1)
		expect.Equal(t, name+": the looks", looks, len(states))
	}
}
