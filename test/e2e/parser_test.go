package e2e

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
	"github.com/slurmgate/slurmgate/test/slurmconfs"
)

// verdictScript starts slurmctld on the files in /tmp/case. It prints "refused" and the
// log, or "accepted" and a line for each partition with its nodes.
const verdictScript = `
export SLURM_CONF=/tmp/case/slurm.conf
: >/tmp/log
slurmctld -D >/tmp/log 2>&1 </dev/null &
until grep -q 'Running as primary controller' /tmp/log; do
	kill -0 $! 2>/dev/null || { echo refused; cat /tmp/log; exit; }
	sleep 0.05
done
echo accepted
scontrol --oneliner show partition | sed -En 's/^PartitionName=([^ ]*).* Nodes=([^ ]*).*/\1 \2/p' | while read -r name nodes; do
	echo "$name" $([ "${nodes:-(null)}" = '(null)' ] || scontrol show hostnames "$nodes" | sort)
done
kill -KILL $!
wait $! 2>/dev/null || true
`

// askSlurm returns whether a real controller starts on a case, and what it says.
func askSlurm(n namespace, host string, c slurmconfs.Case) (accepted bool, output string) {
	script := "rm -rf /tmp/case /tmp/state; mkdir /tmp/case /tmp/state\n"
	for name, content := range c.Files {
		script += fmt.Sprintf("echo '%s' | base64 -d >/tmp/case/%s\n", base64.StdEncoding.EncodeToString([]byte(content)), name)
	}
	verdict, output, _ := strings.Cut(n.shell(host, script+verdictScript), "\n")
	return verdict == "accepted", output
}

func TestRealControllersShareTheParsersVerdicts(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	for _, suite := range suites {
		n.slurmHost(string(suite), suite)
	}
	for _, c := range slurmconfs.Cases {
		acceptedBy := 0
		for _, suite := range suites {
			accepted, output := askSlurm(n, string(suite), c)
			partitions := map[string]string{}
			for line := range strings.Lines(output) {
				name, nodes, _ := strings.Cut(strings.TrimSpace(line), " ")
				partitions[name] = nodes
			}
			delete(partitions, slurmconfs.Spare)
			switch {
			case accepted && c.Error != "":
				t.Errorf("%s: %s accepts what the parser refuses", c.Name, suite)
			case accepted && !maps.Equal(partitions, c.Partitions):
				t.Errorf("%s: %s has the partitions %q, want %q", c.Name, suite, partitions, c.Partitions)
			case accepted:
				acceptedBy++
			case c.Error == "" && c.Warning == "":
				t.Errorf("%s: %s refuses what the parser accepts without a warning:\n%s", c.Name, suite, output)
			}
		}
		// Some cases are valid in one version only, so a run on a single suite cannot check this.
		if c.Error == "" && acceptedBy == 0 && len(suites) > 1 {
			t.Errorf("%s: no release accepts it", c.Name)
		}
	}
}

// afterBracket matches text after a name's last bracket, which Slurm 22.05 refuses.
var afterBracket = regexp.MustCompile(`\][^\[\], ]+([, ]|$)`)

func TestRealControllersAndWorkersRefuseTheDirectoriesThatTheyShould(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	for _, suite := range suites {
		n.slurmHost(string(suite), suite)
		judgeDirectories(t, func(script string) string { return n.shell(string(suite), script) })
	}
}

// judgeDirectories compares the listed verdicts with those of the daemons of the host on which shell runs scripts.
func judgeDirectories(t *testing.T, shell func(script string) string) {
	release, err := lint.ParseRelease(shell("slurmctld -V"))
	expect.NoError(t, err)
	var all []slurmconfs.Mutation
	for _, d := range slurmconfs.Directories {
		all = append(all, d.Mutation)
	}
	lines := slices.Collect(strings.Lines(shell(slurmconfs.VerdictsScript(release.String(), all))))
	expect.Equal(t, "verdicts", len(lines), len(all))
	for _, line := range lines {
		var (
			i       int
			verdict string
		)
		_, err := fmt.Sscan(line, &i, &verdict)
		expect.NoError(t, err)
		if d := slurmconfs.Directories[i]; (verdict == "accepted") == strings.Contains(d.Refusers, release.String()) {
			t.Errorf("%s on %s: %s", d.Name, release, line)
		}
	}
}

func TestHostlistsExpandAsInScontrol(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.slurmHost("ctl", mainSuite)
	lists := []string{"n[08-10]", "n[8-010]", "a[1-2]b[3-4]c[5-6]d[7-8]", "a b,,c", "n[1, 3]", "n[1-2]-ib", "n[1-]", "n[]", "n[2-1]", "n[1-2", "n[0-65536]"}
	generated := rapid.StringMatching(`([a-z]{1,3}[0-9]?(\[0?[0-4](-[3-6])?(,[0-9]{1,2})?\][a-z-]?){0,3}[, ]){1,3}`)
	for seed := range 100 {
		lists = append(lists, generated.Example(seed))
	}
	script := "printf 'ClusterName=lab\\nSlurmctldHost=ctl\\n' >/etc/slurm/slurm.conf\n"
	for _, text := range lists {
		script += "echo :$(scontrol show hostnames '" + text + "' 2>/dev/null)\n"
	}
	answers := strings.Split(n.shell("ctl", script), "\n")
	for i, text := range lists {
		if mainSuite == sandbox.Slurm2205 && afterBracket.MatchString(text) {
			continue
		}
		list, _ := hostlist.Parse(text) // An error leaves the list empty, as it does scontrol's output.
		expect.Equal(t, text, ":"+strings.Join(slices.Collect(list.All()), " "), answers[i])
	}
}
