package webhook_test

import (
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestTheMemoryReserveReachesTheAgentOrIsRefused(t *testing.T) {
	limited := slurmContainer(runSlurmd + "], resources: {limits: {memory: 2Gi}}")
	for value, want := range map[string]string{"512Mi": "536870912", " 1 Gi ": "1073741824", "0": "0", "0.5G": "500000000"} {
		t.Run(value, func(t *testing.T) {
			expect.Contains(t, strings.Join(inject(t, pod(t, worker+"; memory-reserve="+value, limited), "").Spec.Containers[0].Command, " "), " --memory-reserve="+want+" ")
		})
	}
	for value, want := range map[string]string{"512": "like 512Mi", "512m": "like 512Mi", "512MB": "like 512Mi", "-1Gi": "like 512Mi", "1e999999999": "like 512Mi", "2Gi": "leaves jobs nothing of the 2Gi"} {
		t.Run(value, func(t *testing.T) {
			expect.Contains(t, denial(t, pod(t, worker+"; memory-reserve="+value, limited), ""), "slurm.memory-reserve", want)
		})
	}
}

func TestOnlyAWorkerWithNoMemoryOfItsOwnIsWarned(t *testing.T) {
	for resources, warned := range map[string]bool{"{}": true, "{requests: {memory: 1Gi}}": false, "{limits: {memory: 1Gi}}": false} {
		t.Run(resources, func(t *testing.T) {
			expect.Equal(t, "the warning", inject(t, pod(t, worker, slurmContainer(runSlurmd+"], resources: "+resources)), "").memoryWarning != "", warned)
		})
	}
}
