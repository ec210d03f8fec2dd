package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm/lint"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/slurmconfs"
)

// Each mutation changes one word of a good file, and a real slurmctld is started on the result. A file counts as accepted if
// slurmctld comes up, and then ends well on SIGTERM. The figure in docs/performance.md is for a seed that was not used while
// the tables were written. The files that the check missed there name a wrong host in SlurmctldHost, or a wrong SlurmUser.
func TestCheckFindsTheMutationsThatSlurmRefuses(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.slurmHost("ctl", mainSuite)
	release, err := lint.ParseRelease(n.shell("ctl", "slurmctld -V"))
	expect.NoError(t, err)
	seed, _ := strconv.ParseUint(os.Getenv("RAPID_SEED"), 10, 64) // Without one, it is zero.
	good := slurmconfs.Good()
	files := append(slurmconfs.Good(), slurmconfs.Mutations(seed, expect.Soak(60, 500))...)

	judged, refused, missed := 0, 0, 0
	for line := range strings.Lines(n.shell("ctl", slurmconfs.VerdictsScript(files))) {
		var (
			i       int
			verdict string
		)
		_, err := fmt.Sscan(line, &i, &verdict)
		expect.NoError(t, err)
		errors, warnings := lint.Check(lint.MainFile, lint.Files{lint.MainFile: []byte(files[i].File(i))}.Opener(), release)
		if verdict == "hung" && i >= len(good) {
			t.Logf("no verdict for %s: %s", files[i].Name, line) // slurmctld keeps trying to resolve a node's name.
			continue
		}
		judged++
		switch {
		case verdict == "accepted" && len(errors) > 0:
			t.Errorf("%s: Slurm accepts it, but check says %v", files[i].Name, errors)
		case verdict == "accepted":
		case verdict != "refused" || i < len(good):
			t.Errorf("%s: %s", files[i].Name, line)
		case len(errors)+len(warnings) == 0:
			t.Logf("no finding for %s: %s", files[i].Name, line)
			missed++
			fallthrough
		default:
			refused++
		}
	}
	if judged < len(files)*98/100 {
		t.Errorf("only %d of %d files got a verdict", judged, len(files))
	}
	t.Logf("Slurm %s refused %d of %d mutations, of which %d got no finding", release, refused, len(files)-len(good), missed)
	// In the short form a single miss, such as the controller's own host name, is already over 2%.
	if refused < len(files)/3 || missed > max(1, refused*2/100) {
		t.Errorf("%d of %d refused files got no finding; at most 2%% may", missed, refused)
	}
}

func TestABadSlurmConfIsCaughtAsItIsApplied(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	_, err := n.try(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c, annotations: {slurm.check: strict}},
data: {slurm.conf: "ClusterName=lab\nSlurmctldHost=ctl\nPartitionName=long Nodes=ALL MaxTme=1000"}}`, "apply -f -")
	expect.ErrorContains(t, err, "slurm.conf:3", `did you mean "MaxTime"?`)
}
