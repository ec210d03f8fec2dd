package agent

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent/launch"
	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/devices"
	"github.com/slurmgate/slurmgate/test/expect"
)

// volume is a Pod's ConfigMap volume.
type volume struct {
	*pod
	dir string
}

func (g rig) podWithVolume() volume {
	v := volume{g.newPod(), g.t.TempDir()}
	v.args += " -f " + v.dir + "/slurm.conf"
	// The Pod's first files always come after their reconfigure.
	v.deliver("v1", time.Now().Add(-time.Hour))
	time.Sleep(time.Millisecond)
	return v
}

// deliver writes files as the kubelet does. more are names and contents.
func (v volume) deliver(version string, reconfigured time.Time, more ...string) {
	data, err := os.MkdirTemp(v.dir, "..")
	expect.NoError(v.t, err)
	files := append([]string{"slurm.conf", "ClusterName=c\n", api.VersionFile, api.ConfigVersion{Version: version, Reconfigured: reconfigured}.String()}, more...)
	for i := 0; i < len(files); i += 2 {
		expect.WriteFile(v.t, filepath.Join(data, files[i]), files[i+1])
		expect.NoError(v.t, os.Chtimes(filepath.Join(data, files[i]), time.Now(), time.Now()))
		_ = os.Symlink("..data/"+files[i], filepath.Join(v.dir, files[i])) // An earlier version may have had the key.
	}
	expect.NoError(v.t, os.Symlink(filepath.Base(data), v.dir+"/..next"))
	expect.NoError(v.t, os.Rename(v.dir+"/..next", v.dir+"/..data"))
}

// arrive delivers a version, and later the time of its reconfigure, which is this long after its arrival.
func (v volume) arrive(version string, margin time.Duration) {
	reconfigured := time.Now().Add(margin)
	v.deliver(version, time.Time{})
	time.Sleep(time.Minute)
	v.deliver(version, reconfigured)
}

func (v volume) expectHangups(want int) {
	v.t.Helper()
	time.Sleep(5 * editInterval)
	expect.Equal(v.t, "the SIGHUPs", int(v.hangups.Load()), want)
	expect.Equal(v.t, "the lines about them", strings.Count(v.output.String(), "sent slurmd SIGHUP"), want)
}

func TestSlurmdReadsAnEditThatCameTooLate(t *testing.T) {
	for name, c := range map[string]struct {
		edit    func(volume)
		hangups int
	}{
		"no edit":                   {func(volume) {}, 0},
		"in time":                   {func(v volume) { v.arrive("v2", 2*time.Second) }, 0},
		"late":                      {func(v volume) { v.arrive("v2", -time.Minute) }, 1},
		"within the clocks' skew":   {func(v volume) { v.arrive("v2", clockSkew/2) }, 1},
		"not reconfigured yet":      {func(v volume) { v.deliver("v2", time.Time{}) }, 0},
		"only its second writing":   {func(v volume) { v.deliver("v2", time.Now().Add(-time.Minute)) }, 1},
		"the same version again":    {func(v volume) { v.deliver("v1", time.Now()) }, 0},
		"a file that is no version": {func(v volume) { v.deliver("v2", time.Now(), api.VersionFile, "{") }, 0},
		"late, and written again": {func(v volume) {
			v.arrive("v2", -time.Minute)
			time.Sleep(time.Minute)
			v.deliver("v2", time.Now().Add(-3*time.Minute))
		}, 1},
		"late twice": {func(v volume) {
			v.arrive("v2", -time.Second)
			time.Sleep(time.Minute)
			v.arrive("v3", -time.Second)
		}, 2},
		"a rollback": {func(v volume) {
			v.deliver("v2", time.Time{})
			time.Sleep(time.Minute)
			v.deliver("v1", time.Now())
		}, 1},
		"late, for a slurmd that has started since": {func(v volume) {
			reconfigured := time.Now().Add(-time.Minute)
			v.deliver("v2", time.Time{})
			time.Sleep(5 * time.Second)
			v.startJob()
			v.endSlurmd(0, errCrash)
			time.Sleep(time.Minute)
			v.deliver("v2", reconfigured)
		}, 0},
	} {
		for kind, script := range map[string]bool{"slurmd": false, "a script": true} {
			scenario(t, name+"/"+kind, func(g rig) {
				v := g.podWithVolume()
				v.script = script
				container := v.start().ready()
				c.edit(v)
				v.expectHangups(c.hangups)
				container.ready()
			})
		}
	}
	scenario(t, "beside an entrypoint", func(g rig) {
		v := g.podWithVolume()
		v.Created = time.Now()
		_, err := v.startProcess(process.Command{Args: strings.Fields("slurmd " + v.args)})
		expect.NoError(g.t, err)
		v.begin(v.agent().Attach)
		v.expectHangups(0)
		v.arrive("v2", -time.Second)
		v.expectHangups(1)
	})
	scenario(t, "during the drain", func(g rig) {
		v := g.podWithVolume()
		container := v.start().ready()
		v.startJob()
		container.stop()
		v.arrive("v2", -time.Second)
		v.expectHangups(1)
		g.expectNode(draining)
	})
	scenario(t, "only once slurmd has its handler", func(g rig) {
		v := g.podWithVolume()
		v.start().ready()
		status := expect.ReadFile(g.t, string(v.proc)+"/100/status")
		v.writeProc("100/status", "State:\tS\n")
		v.arrive("v2", -time.Second)
		v.expectHangups(0)
		v.writeProc("100/status", status)
		v.expectHangups(1)
	})
}

// launch has the Pod's slurmd read the directory of run-slurmd, which it returns.
func (v volume) launch() string {
	v.launchDir = v.t.TempDir()
	launcher := launch.Launcher{Root: devices.Root(v.t.TempDir()), Dir: v.launchDir, Getenv: func(string) string { return "" }, Log: v.agent().log.Logger}
	command, err := launcher.Command([]string{"-f", v.dir + "/slurm.conf"})
	expect.NoError(v.t, err)
	v.args = "-D -Z -f " + command[len(command)-1]
	return filepath.Dir(command[len(command)-1])
}

func TestTheDirectoryOfRunSlurmdFollowsEdits(t *testing.T) {
	edit := []string{"new.conf", "new", "gres.conf", "Name=gpu File=/dev/nvidia0\nName=nic Count=2\n"}
	const gres = "AutoDetect=off\nName=nic Count=2\n"
	scenario(t, "before slurmd is signalled", func(g rig) {
		v := g.podWithVolume()
		dir, a, read := v.launch(), v.agent(), make(chan string, 1)
		_, err := v.startProcess(process.Command{Args: strings.Fields("slurmd " + v.args)})
		expect.NoError(g.t, err)
		a.slurmd.kill = func(int, syscall.Signal) error {
			read <- expect.ReadFile(g.t, dir+"/new.conf") + " " + expect.ReadFile(g.t, dir+"/gres.conf")
			return nil
		}
		time.Sleep(time.Minute)
		v.deliver("v2", time.Now(), edit...)
		expect.NoError(g.t, a.followEdit(&delivery{}, a.slurmd.look(), dir+"/slurm.conf"))
		expect.Equal(g.t, "what slurmd reads", <-read, "new "+gres)
	})
	scenario(t, "without a version", func(g rig) {
		v := g.podWithVolume()
		dir := v.launch()
		v.start().ready()
		v.deliver("", time.Time{}, edit...)
		time.Sleep(editInterval + time.Millisecond)
		expect.Equal(g.t, "gres.conf", expect.ReadFile(g.t, dir+"/gres.conf"), gres)
		v.expectHangups(0)
	})
	scenario(t, "a gres.conf that is written after the reconfigure is a late edit", func(g rig) {
		v := g.podWithVolume()
		dir := v.launch()
		v.start().ready()
		expect.NoError(g.t, os.Remove(dir+"/gres.conf"))
		expect.NoError(g.t, os.Mkdir(dir+"/gres.conf", 0o700))
		v.deliver("v2", time.Now().Add(2*time.Second), edit...)
		v.expectHangups(0)
		expect.Equal(g.t, "the warnings", strings.Count(v.output.String(), "slurmd may miss an edit"), 1)
		expect.NoError(g.t, os.Remove(dir+"/gres.conf"))
		v.expectHangups(1)
	})
}
