package upgrade

import (
	"fmt"
	"slices"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

// TestEachReleaseReadsJustThoseInItsWindow has the oldest releases from Slurm's slurm_protocol_common.h. The last row follows from its rule.
func TestEachReleaseReadsJustThoseInItsWindow(t *testing.T) {
	all := []string{"20.02", "20.11", "21.08", "22.05", "23.02", "23.11", "24.05", "24.11", "25.05", "25.11", "26.05", "26.11"}
	for own, oldest := range map[string]string{
		"22.05": "20.11", "23.02": "21.08", "23.11": "22.05", "24.05": "23.02", "24.11": "23.02", "25.05": "23.11", "25.11": "24.05", "26.05": "24.11", "26.11": "25.05",
	} {
		t.Run(own, func(t *testing.T) {
			expect.Equal(t, "its name", In("slurm-wlm "+own+".3\n").String(), own)
			for i, stored := range all {
				expect.Equal(t, "whether it reads "+stored, Check(In(own), In(stored), "it") == nil, slices.Index(all, oldest) <= i && i <= slices.Index(all, own))
			}
		})
	}
}

func TestARefusalNamesTheWayOut(t *testing.T) {
	expect.ErrorContains(t, Check(In("26.05"), In("22.05"), "the state"), "the state is from Slurm 22.05", "upgrade to 23.11 first")
	expect.ErrorContains(t, Check(In("24.11"), In("26.05"), "the state"), "go back to an image with 26.05")
}

func TestTheStateHasTheReleaseOfItsNewestFile(t *testing.T) {
	dir := t.TempDir()
	read := func() string { return fmt.Sprint(OfState(dir)) }
	expect.WriteFile(t, dir+"/part_state", "")
	if release, err := OfState(dir); release != 0 || err != nil {
		t.Errorf("an empty file has %s", read())
	}
	expect.WriteFile(t, dir+"/node_state", stateHeader+"\x26\x00more")
	expect.Equal(t, "one file", read(), "22.05 <nil>")
	expect.WriteFile(t, dir+"/job_state", stateHeader+"\x2d\x00")
	expect.Equal(t, "a conversion that was cut short", read(), "26.05 <nil>")
}

func TestWhichWorkersAControllerTakes(t *testing.T) {
	expect.ErrorContains(t, CheckWorker(In("26.05"), In("24.11")), "slurmctld has Slurm 24.11, and this image has 26.05")
	expect.ErrorContains(t, CheckWorker(In("24.05"), In("26.05")), "give this worker a later release")
	expect.NoError(t, CheckWorker(In("24.11"), In("26.05")))
	expect.NoError(t, CheckWorker(In("24.11"), In("24.11")))
}
