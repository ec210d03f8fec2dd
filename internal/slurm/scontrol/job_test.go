package scontrol

import (
	"context"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

// arrayTask answers for an array whose last task has the array's own id, and a name with a line break.
func arrayTask(calls *[]string) Cluster {
	return func(_ context.Context, program string, args ...string) (string, error) {
		if program == "squeue" {
			return "13|12_0|(null)\x1e\n12|12_1|the site's\x1e\n", nil
		}
		*calls = append(*calls, program+" "+strings.Join(args, " "))
		return "JobId=12 JobName=x\n     Nodes=w-1 CPU_IDs=0 Mem=99999 GRES=\n   JOB_GRES=(null)\n     Nodes=w-[0-1] CPU_IDs=0 Mem=50 GRES=\n     Nodes=w-2 CPU_IDs=0-1 Mem=100 GRES=\n", nil
	}
}

func TestAJobsMemoryIsThatOfTheNodeWhateverItsNameSays(t *testing.T) {
	for node, want := range map[string]int64{"w-1": 50 << 20, "w-2": 100 << 20} {
		got, err := arrayTask(new([]string)).MemoryOf(t.Context(), "12", node)
		expect.NoError(t, err)
		expect.Equal(t, "the memory on "+node, got, want)
	}
	_, err := arrayTask(new([]string)).MemoryOf(t.Context(), "12", "w-3")
	expect.ErrorContains(t, err, "job 12 has nothing on w-3")
}

func TestCancellingATaskSparesItsArrayAndKeepsTheComment(t *testing.T) {
	var calls []string
	expect.NoError(t, arrayTask(&calls).Cancel(t.Context(), "12", "why"))
	expect.Equal(t, "the commands", strings.Join(calls, "; "), "scontrol update JobId=12_1 AdminComment=the site's why; scancel 12_1")
}
