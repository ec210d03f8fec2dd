package controller

import (
	"context"
	"encoding/binary"
	"errors"
	"log"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/heartbeat"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
	"github.com/slurmgate/slurmgate/internal/slurm/upgrade"
	"github.com/slurmgate/slurmgate/test/expect"
)

func beat(t *testing.T, config *conf.Config, controller int) {
	expect.WriteFile(t, config.StateDir+"/heartbeat", string(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(time.Now().Unix())), uint64(controller))))
}

func TestAPrimaryThatFailsToStartStopsTheBackupOnlyOnce(t *testing.T) {
	config, stops := &conf.Config{Hosts: []string{"a", "b"}, StateDir: t.TempDir(), ControllerTimeout: time.Hour}, 0
	a := &Agent{Log: &progress.Log{Logger: log.New(t.Output(), "", 0)}, release: upgrade.In("24.11"), Sign: func() error { return nil }}
	a.Slurm = func(_ context.Context, _ string, args ...string) (string, error) {
		if args[0] == "shutdown" {
			stops++
		}
		return "Slurmctld(primary) at a is DOWN\nSlurmctld(backup) at b is DOWN", nil
	}
	beat(t, config, 0)
	a.takeBack(t.Context(), config, 0)
	expect.Equal(t, "the stops of a standby", stops, 0)
	beat(t, config, 1)
	a.takeBack(t.Context(), config, 0)
	served := a.takeBack(t.Context(), config, 0)
	expect.Equal(t, "the stops in two starts", stops, 1)
	served()
	a.takeBack(t.Context(), config, 0)
	expect.Equal(t, "the stops after a start that has worked", stops, 2)
}

func TestWhoWaitsInAnUpgrade(t *testing.T) {
	const refused, away, none = "Failed to unpack", "Connection refused", -1
	for name, c := range map[string]struct {
		own, stored, host, dbd string
		active                 int
		want                   api.Cause
	}{
		"a first start":                         {"24.11", "", "a", away, none, ""},
		"a first start ahead of slurmdbd":       {"26.05", "", "a", refused, none, api.OutOfOrder},
		"a restart while slurmdbd is away":      {"24.11", "24.11", "a", away, 1, ""},
		"an upgrade after slurmdbd":             {"26.05", "24.11", "a", "", 0, ""},
		"an upgrade ahead of slurmdbd":          {"26.05", "24.11", "a", refused, 0, api.OutOfOrder},
		"an upgrade while slurmdbd converts":    {"26.05", "24.11", "a", away, 0, api.Unreachable},
		"a backup ahead of its primary":         {"26.05", "24.11", "b", "", 0, api.OutOfOrder},
		"a primary while the old backup serves": {"26.05", "24.11", "a", "", 1, api.OutOfOrder},
		"a downgrade":                           {"24.11", "26.05", "a", "", none, api.Incompatible},
		"a jump past the window":                {"24.11", "22.05", "a", "", none, api.Incompatible},
	} {
		t.Run(name, func(t *testing.T) {
			config := &conf.Config{Hosts: []string{"a", "b"}, StateDir: t.TempDir(), ControllerTimeout: time.Hour}
			config.Accounting = []slurm.Endpoint{{Host: "dbd"}}
			if c.active != none {
				beat(t, config, c.active)
			}
			a := &Agent{Hostname: c.host, release: upgrade.In(c.own), Sign: func() error { return nil }, Slurm: func(context.Context, string, ...string) (string, error) {
				return "", map[bool]error{true: errors.New(c.dbd)}[c.dbd != ""]
			}}
			expect.Equal(t, "the cause", a.objection(t.Context(), config, upgrade.In(c.stored)).Cause, c.want)
		})
	}
}

func TestEvenAForcedStartCopiesTheStateAside(t *testing.T) {
	dir := t.TempDir()
	expect.WriteFile(t, dir+"/slurm.conf", "ClusterName=c\nSlurmctldHost=a\nStateSaveLocation="+dir+"/state")
	expect.WriteFile(t, dir+"/state/job_state", "\x00\x00\x00\x11PROTOCOL_VERSION\x00\x2d\x00")
	expect.WriteFile(t, dir+"/state/hash.1/job.1/script", "script")
	expect.WriteFile(t, dir+"/state/"+copyPrefix+"24.11/job_state", "earlier")
	a := &Agent{Force: true, Log: &progress.Log{Logger: log.New(t.Output(), "", 0)}, Slurm: scontrol.Local, path: dir + "/slurm.conf", release: upgrade.In("24.11")}
	_, err := a.awaitTurn(t.Context())
	expect.NoError(t, err)
	copied := dir + "/state/" + copyPrefix + "26.05/"
	expect.Equal(t, "a job's script", expect.ReadFile(t, copied+"hash.1/job.1/script"), "script")
	entries, err := os.ReadDir(copied)
	expect.NoError(t, err)
	expect.Equal(t, "the files, without the earlier copy", len(entries), 2)
}

func TestAStandbyTakesAnEditOnlyOnceTheActiveControllerHasSurvivedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := standby{own: 1, config: &conf.Config{ControllerTimeout: 15 * time.Second}, loaded: inputs{files: "v1"}}
		edited, last := inputs{files: "v2"}, heartbeat.Beat{At: time.Now()}
		expect.Equal(t, "as the edit comes", s.next(edited, last, false), nothing)
		time.Sleep(10 * time.Second)
		expect.Equal(t, "while the primary is silent", s.next(edited, last, false), nothing)
		survived := s
		expect.Equal(t, "once it beats again", survived.next(edited, heartbeat.Beat{At: time.Now()}, false), restart)
		expect.Equal(t, "if the standby takes over instead", s.next(edited, heartbeat.Beat{At: time.Now(), Controller: 1}, false), reconfigure)
		expect.Equal(t, "an edit while it is active", s.next(inputs{files: "v3"}, heartbeat.Beat{At: time.Now(), Controller: 1}, false), nothing)
		expect.Equal(t, "after the primary has converted the state", s.next(inputs{files: "v3"}, heartbeat.Beat{At: time.Now()}, true), restart)
	})
}
