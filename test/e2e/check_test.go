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

// Each mutation changes one word of a good configuration, and real daemons are started on the result. The figure in
// docs/performance.md is for a seed that was not used while the tables were written.
func TestCheckFindsTheMutationsThatSlurmRefuses(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	for _, suite := range suites {
		n.slurmHost(string(suite), suite)
		judgeMutations(t, expect.Soak(54, 400), func(script string) string { return n.shell(string(suite), script) })
	}
}

// judgeMutations compares the check with the daemons of the host on which shell runs scripts.
func judgeMutations(t *testing.T, count int, shell func(script string) string) {
	release, err := lint.ParseRelease(shell("slurmctld -V"))
	expect.NoError(t, err)
	seed, _ := strconv.ParseUint(os.Getenv("RAPID_SEED"), 10, 64) // Without one, it is zero.
	version := release.String()
	all := append(slurmconfs.Good(version), slurmconfs.Mutations(version, seed, count)...)

	judged, refused, missed := 0, 0, 0
	byFile := map[string]struct{ refused, found, errors int }{}
	for line := range strings.Lines(shell(slurmconfs.VerdictsScript(version, all))) {
		var (
			i       int
			verdict string
		)
		_, err := fmt.Sscan(line, &i, &verdict)
		expect.NoError(t, err)
		m := all[i]
		errors, warnings := lint.Check(lint.MainFile, slurmconfs.Opener(m.ForRun(version, i)), release)
		if verdict == "hung" && m.Changed != "" {
			t.Logf("no verdict for %s: %s", m.Name, line) // slurmctld keeps trying to resolve a node's name.
			continue
		}
		judged++
		// Without slurmd, nothing loads the plugins that these lines name.
		unloaded := m.ForSlurmd && m.Changed == lint.MainFile && !slurmconfs.RunsSlurmd(version)
		switch {
		case verdict == "accepted" && len(errors) > 0 && !unloaded:
			t.Errorf("%s: Slurm %s accepts it, but check says %v", m.Name, release, errors)
		case verdict == "accepted":
		case verdict != "refused" || m.Changed == "":
			t.Errorf("%s: %s", m.Name, line)
		default:
			counts := byFile[m.Changed]
			refused++
			counts.refused++
			counts.errors += min(len(errors), 1)
			counts.found += min(len(errors)+len(warnings), 1)
			byFile[m.Changed] = counts
			if len(errors)+len(warnings) == 0 {
				t.Logf("no finding for %s: %s", m.Name, line)
				missed++
			} else if len(errors) == 0 {
				t.Logf("only a warning for %s: %s", m.Name, line)
			}
		}
	}
	if judged < len(all)*98/100 {
		t.Errorf("only %d of %d configurations got a verdict", judged, len(all))
	}
	t.Logf("Slurm %s refused %d of %d mutations, of which %d got no finding: %+v", release, refused, count, missed, byFile)
	// In the short form a single miss, such as the controller's own host name, is already over 2%.
	if refused < count/3 || missed > max(1, refused*2/100) {
		t.Errorf("%d of %d refused configurations got no finding; at most 2%% may", missed, refused)
	}
}

func TestABadSlurmConfIsCaughtAsItIsApplied(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	_, err := n.try(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c, annotations: {slurm.check: strict}},
data: {slurm.conf: "ClusterName=lab\nSlurmctldHost=ctl\nPartitionName=long Nodes=ALL MaxTme=1000"}}`, "apply -f -")
	expect.ErrorContains(t, err, "slurm.conf:3", `did you mean "MaxTime"?`)
}
