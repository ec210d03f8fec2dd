package slurmconfs

import (
	"fmt"
	"maps"
	"strings"
)

// RunsSlurmd reports whether the script starts a release's slurmd. An older one cannot be told to leave the host's cgroups alone.
func RunsSlurmd(release string) bool { return release >= "24.05" }

// ForRun returns the files with the ports and the paths that let run number i go on beside others.
func (m Mutation) ForRun(release string, i int) map[string]string {
	files := maps.Clone(m.Files)
	files["slurm.conf"] += fmt.Sprintf("SlurmctldPort=%d\nStateSaveLocation=/tmp/runs/%d\nSlurmctldPidFile=/tmp/runs/%[2]d/pid\n", 20000+i, i)
	if m.ForSlurmd && RunsSlurmd(release) {
		files["slurm.conf"] += fmt.Sprintf("SlurmdPort=%d\nSlurmdSpoolDir=/tmp/runs/%d/spool\nSlurmdPidFile=/tmp/runs/%[2]d/slurmd.pid\n", 25000+i, i)
		files["cgroup.conf"] += "CgroupPlugin=disabled\n"
	}
	return files
}

// verdictsScript starts slurmctld on each directory in /tmp/runs. Some settings are refused only after it says that
// it runs, so the files count as accepted if slurmctld then also ends well on SIGTERM. A dynamic slurmd follows where
// the directory has a spool. It has read all that it refuses by the time it says that it has started.
const verdictsScript = `
cat >/tmp/runs/judge <<'END'
cd /tmp/runs/$1
export SLURM_CONF=$PWD/slurm.conf
# start waits until a daemon logs a text, or ends.
start() {
	text=$1; shift
	: >log
	timeout --foreground -s KILL 40 "$@" >log 2>&1 </dev/null &
	until grep -q "$text" log || ! kill -0 $! 2>/dev/null; do sleep 0.1; done
}
start 'Running as primary controller' slurmctld -D -v
kill $! 2>/dev/null
wait $!
case $? in 0) verdict=accepted;; 137) verdict=hung;; *) verdict=refused;; esac
if [ $verdict = accepted ] && [ -d spool ]; then
	start 'slurmd started on' slurmd -D -Z
	# On SIGALRM, timeout acts as if the time were up.
	kill -ALRM $! 2>/dev/null
	wait $!
	case $? in 137) verdict=hung;; *) verdict=refused;; esac
	! grep -q 'slurmd started on' log || verdict=accepted
fi
echo "$1 $verdict $(grep -E 'error:|fatal:' log | tail -n 2 | tr '\n' ' ' | cut -c 1-300)"
END
seq 0 %d | xargs -n 1 -P 12 sh /tmp/runs/judge
`

// VerdictsScript returns a shell script for a host with a release's daemons and munged. For each
// mutation it prints a line: its index, accepted, refused or hung, and the last errors.
func VerdictsScript(release string, mutations []Mutation) string {
	var script strings.Builder
	fmt.Fprintf(&script, "mkdir /tmp/runs; cd /tmp/runs; mkdir $(seq 0 %d)\n", len(mutations)-1)
	for i, m := range mutations {
		for name, text := range m.ForRun(release, i) {
			fmt.Fprintf(&script, "cat >%d/%s <<'END'\n%sEND\n", i, name, text)
		}
		if m.ForSlurmd && RunsSlurmd(release) {
			fmt.Fprintf(&script, "mkdir %d/spool\n", i)
		}
	}
	fmt.Fprintf(&script, verdictsScript, len(mutations)-1)
	return script.String()
}
