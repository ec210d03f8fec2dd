package reconfigure

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
)

const (
	once         = "reconfigure"
	reconfigured = "conf Normal Reconfigured: Slurm 24.11 is reconfigured"
	invalid      = "conf Warning ConfigInvalid: The change is not applied: "
	restart      = "conf Warning RestartNeeded: The change is not applied: "
	undone       = "conf Normal ConfigInEffect: The ConfigMap is back"
	waits        = "conf Warning WaitingForJobs: The change waits, because it would end jobs: "
	undid        = "conf Warning ConfigRolledBack: The change is undone, and the Pods have the last good files again, because "
	drainAll     = "update PartitionName=all State=DRAIN"
	deleteAll    = "delete PartitionName=all"
	openAll      = "update PartitionName=all State=UP"
	long         = 5 * time.Minute
)

var renamed = strings.Replace(base, "PartitionName=all", "PartitionName=main", 1)

// launched makes a worker of run-slurmd, with words before that.
func launched(before ...string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Command = slices.Concat(before, []string{api.RunSlurmdPath})
	}
}

func configless(pod *corev1.Pod) { pod.Spec.Volumes, pod.Spec.Containers[0].VolumeMounts = nil, nil }

func TestTheController(t *testing.T) {
	server := apiserver.New(t, apiserver.Options{})
	server.ApplyFiles(t, "manifests/base/workers.yaml")
	for name, test := range map[string]func(*rig){
		"a good change is one reconfigure":                              (*rig).goodChange,
		"elastic workers get their lines, for as long as there are any": (*rig).elasticWorkers,
		"configless workers need a plain Include":                       (*rig).configlessWorkers,
		"of quick edits the last is applied":                            (*rig).quickEdits,
		"a bad edit during a good one does not stop that":               (*rig).badAfterGood,
		"a bad change reaches no Pod":                                   (*rig).badChange,
		"what scontrol cannot read reaches no Pod":                      (*rig).rehearsal,
		"other files are checked and applied":                           (*rig).otherFiles,
		"a change that needs a restart waits for it":                    (*rig).needsRestart,
		"what needs a restart depends on the release":                   (*rig).oldRelease,
		"an edit that comes with a new Pod is there at its start":       (*rig).editWithNewPod,
		"a change that would end a job waits for it":                    (*rig).waitsForJobs,
		"a job that comes at the last moment is kept":                   (*rig).lastMomentJob,
		"so does any change, for a partition that scontrol made":        (*rig).runtimePartition,
		"a restart removes no partition under running jobs":             (*rig).removalWithRestart,
		"unknown jobs hold a change that may end some":                  (*rig).unknownJobs,
		"a restart of the controller loses nothing":                     (*rig).controllerRestarts,
		"nothing is applied to a slurm.conf that was never seen":        (*rig).unknownStart,
		"a stored record is read":                                       (*rig).storedRecord,
		"a change waits for slurmctld":                                  (*rig).slurmIsDown,
		"a slurmctld that dies gets the last good files":                (*rig).slurmDies,
		"so does one that stays silent":                                 (*rig).slurmHangs,
		"a slurmctld that is killed does not cost the edit":             (*rig).slurmIsKilled,
		"the cure is not blamed for the crash before it":                (*rig).crashLoop,
		"a slurmctld with another file is not reconfigured for ever":    (*rig).otherFile,
		"a change waits for its own Pod's files":                        (*rig).slowKubelet,
		"Pods that cannot have the files are named, and block nothing":  (*rig).stragglers,
		"a deleted ConfigMap changes nothing":                           (*rig).deletedConfigMap,
		"the file ready holds a change":                                 (*rig).notReady,
		"run-slurmd without the agent holds what it would not survive":  (*rig).fixedLinks,
		"the policies allow one annotation, and the copies":             (*rig).policy,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newRig(t, server, "24.11.5", map[string]string{"slurm.conf": base})
			g.expect(time.Minute, "")
			g.stateIs(stateApplied)
			expect.Equal(t, "the annotation, before any edit", g.stamp(self), "")
			test(g)
			expect.Equal(t, "the lost jobs", g.Lost(), "")
		})
	}
}

func (g *rig) goodChange() {
	g.addPod("worker", slurm.Worker)
	g.addPod("login", slurm.Login)
	g.addPod("other", slurm.Worker, func(pod *corev1.Pod) { pod.Spec.Volumes[0].ConfigMap.Name = "other" })
	before := g.status()
	g.edit("slurm.conf", good)
	g.expect(roundGap/2, "")
	g.stateIs(statePending)
	first, next := g.stamp("worker"), g.status().Waiting.Version
	expect.Equal(g.t, "the version in effect, meanwhile", g.status().Version, before.Version)
	g.expect(promised/2, once, reconfigured+" for the change of slurm.conf. The version is "+next)
	expect.Equal(g.t, "what Slurm has", g.Loaded(), good)
	expect.Equal(g.t, "the worker was annotated twice", first != "" && g.stamp("worker") != first, true)
	expect.Equal(g.t, "the login Pod's annotation", g.stamp("login"), g.stamp("worker"))
	expect.Equal(g.t, "another cluster's Pod's annotation", g.stamp("other"), "")
	g.stateIs(stateApplied)
	expect.Equal(g.t, "the status", g.status(), api.ConfigStatus{Version: next, Since: g.status().Since})
	expect.Contains(g.t, g.configMap(copied).Data[api.VersionFile], next, "reconfigured")
	expect.Equal(g.t, "the release", g.configMap(copied).Annotations[api.ReleaseAnnotation], "24.11")
	expect.Equal(g.t, "the keys of the previous copy", len(g.configMap(api.PreviousPrefix+"conf").Data), 0)

	written := g.configMap(copied).ResourceVersion
	g.expect(long, "")
	expect.Equal(g.t, "the copy's resourceVersion, at rest", g.configMap(copied).ResourceVersion, written)
	expect.Equal(g.t, "the counter", g.metric("reconfigures_total", "applied"), 1)
}

func (g *rig) configlessWorkers() {
	const serving = base + "SlurmctldParameters=enable_configless\n"
	g.addPod("worker", slurm.Worker, configless)
	g.edit("slurm.conf", serving+"Include more.conf\n", "more.conf", "KillWait=31\n")
	g.expect(long, once, reconfigured+" for the change of more.conf, slurm.conf")
	g.edit("slurm.conf", serving+"Include "+filepath.Join(g.dir, "more.conf")+"\n")
	g.expect(promised, "", invalid+"/etc/slurm/slurm.conf:7: configless workers get")
}

func (g *rig) quickEdits() {
	for i := range 5 {
		g.edit("slurm.conf", fmt.Sprint(base, "KillWait=", 40+i, "\n"))
		g.expect(2*time.Second, "")
	}
	g.expect(promised, once, reconfigured)
	expect.Equal(g.t, "what Slurm has", g.Loaded(), base+"KillWait=44\n")
}

func (g *rig) badAfterGood() {
	g.edit("slurm.conf", good)
	g.expect(roundGap, "")
	g.edit("slurm.conf", base+"KillWait=soon\n")
	g.expect(promised, once, invalid, reconfigured)
	expect.Equal(g.t, "what Slurm has", g.Loaded(), good)
	g.stateIs(stateInvalid)
}

func (g *rig) badChange() {
	g.addPod("worker", slurm.Worker)
	g.edit("slurm.conf", base+"Include more.conf\n", "more.conf", "\nKillWait=soon\n")
	g.expect(promised, "", invalid+"/etc/slurm/more.conf:2: KillWait")
	expect.Equal(g.t, "the refusals", g.metric("reconfigures_total", "refused"), 1)
	g.replacePod("24.11.5")
	g.expect(time.Minute, "")
	expect.Equal(g.t, "the accepted files", fmt.Sprint(g.configMap(copied).Data), fmt.Sprint(map[string]string{"slurm.conf": base}))
	expect.Equal(g.t, "the worker's annotation", g.stamp("worker"), "")
	expect.Equal(g.t, "the reason in the status", g.status().Waiting.Reason, api.ConfigInvalid)
	g.stateIs(stateInvalid)

	g.edit("slurm.conf", base, "more.conf", "")
	g.expect(long, "", undone)
	g.stateIs(stateApplied)
}

func (g *rig) rehearsal() {
	for _, name := range []string{"more.conf", filepath.Join(g.dir, "more.conf")} {
		g.edit("slurm.conf", base+"include "+name+" # new\r\n", "more.conf", "MpiDefault=absent\n")
		g.expect(promised, "", invalid+"with it, scontrol says: /etc/slurm/more.conf: cannot find the plugin")
		expect.Equal(g.t, "the accepted file", g.accepted(), base)
	}
	left, err := os.ReadDir(g.reconciler.Scratch)
	expect.NoError(g.t, err)
	expect.Equal(g.t, "the files left behind", len(left), 0)
}

func (g *rig) otherFiles() {
	g.edit("cgroup.conf", "CgroupPlugin=autodetect\r\nConstrainCore=yes\r\n")
	g.expect(promised, "", invalid+"/etc/slurm/cgroup.conf:2: ")
	g.edit("cgroup.conf", "cgroupplugin=autodetect\r\n")
	g.expect(promised, once, reconfigured+" for the change of cgroup.conf")
	g.edit("cgroup.conf", "", "slurm.conf", base+"Include more.conf\n", "more.conf", "KillWait=31\n")
	g.expect(promised, once, reconfigured+" for the change of cgroup.conf, more.conf, slurm.conf")
	// The Pod still has the file.
	g.edit("more.conf", "")
	g.expect(promised, "", invalid+`/etc/slurm/slurm.conf:6: the included file "/etc/slurm/more.conf" does not exist`)
}

func (g *rig) needsRestart() {
	const moved = good + "SlurmctldPort=7000\n"
	g.addJob()
	g.edit("slurm.conf", moved)
	g.expect(promised, "", waits)
	g.replacePod("24.11.5")
	g.expect(promised, "")
	expect.Equal(g.t, "what Slurm has, while there is a job", g.Loaded(), base)

	g.EndJob(jobID)
	g.expect(promised, "", restart+"on Slurm 24.11, SlurmctldPort (/etc/slurm/slurm.conf:7) needs a restart of slurmctld and of every worker")
	g.stateIs(stateRestart)
	expect.Equal(g.t, "the accepted file", g.accepted(), base)
	g.end(time.Hour, 0, "")
	g.expect(promised, "")
	g.replacePod("24.11.5")
	expect.Equal(g.t, "what Slurm has", g.Loaded(), moved)
	g.expect(long, "", "conf Normal ConfigInEffect: slurmctld has restarted")
	g.stateIs(stateApplied)
}

func (g *rig) oldRelease() {
	g.edit("slurm.conf", strings.Replace(base, "64", "65", 1))
	g.expect(promised, once, reconfigured)
	g.start("22.05.8")
	g.edit("slurm.conf", strings.Replace(good, "64", "66", 1))
	g.expect(promised, "", restart+"on Slurm 22.05, MaxNodeCount (/etc/slurm/slurm.conf:4) needs a restart of slurmctld.")
	// The workers have yet to read the rest of that edit.
	g.replacePod("22.05.8")
	g.expect(promised, once, "Reconfigured: Slurm 22.05")
	g.edit("gres.conf", "# none\n")
	g.expect(promised, once, "Reconfigured", "RestartNeeded: On Slurm 22.05, a change of Type or Cores")
}

func (g *rig) editWithNewPod() {
	const accounted = base + "AccountingStorageType=accounting_storage/slurmdbd\n"
	for _, held := range []string{accounted + "KillWait=soon\n", renamed} {
		g.edit("slurm.conf", held)
		g.replacePod("24.11.5")
		expect.Equal(g.t, "what Slurm has", g.Loaded(), base)
	}
	g.edit("slurm.conf", accounted)
	g.replacePod("24.11.5")
	expect.Equal(g.t, "what Slurm has", g.Loaded(), accounted)
	g.expect(promised, once, reconfigured)
}

func (g *rig) waitsForJobs() {
	g.addJob()
	g.edit("slurm.conf", renamed)
	g.expect(time.Minute, "", waits)
	expect.Contains(g.t, g.status().Waiting.Message, "all", jobID)
	g.stateIs(stateJobs)
	g.replacePod("24.11.5")
	g.expect(time.Minute, "")
	expect.Equal(g.t, "the accepted file", g.accepted(), base)

	g.EndJob(jobID)
	g.run(2 * promised)
	expect.Equal(g.t, "the changes", g.Changes(), drainAll+"; "+deleteAll+"; "+once)
	expect.Equal(g.t, "what Slurm has", g.Loaded(), renamed)
	g.stateIs(stateApplied)
}

func (g *rig) lastMomentJob() {
	g.Before(func(command string) error {
		if strings.Contains(command, "State=DRAIN") {
			g.addJob()
		}
		return nil
	})
	g.edit("slurm.conf", renamed)
	g.expect(promised, drainAll+"; "+openAll, waits)
	expect.Equal(g.t, "the accepted file", g.accepted(), base)

	// This one comes after the edit is published, to the partition that an admin has made again.
	g.Before(nil)
	g.EndJob(jobID)
	g.expect(roundGap, drainAll+"; "+deleteAll)
	expect.NoError(g.t, g.Admin("root", "create", "PartitionName=all"))
	expect.Equal(g.t, "the accepted file", g.accepted(), renamed)
	g.addJob()
	g.run(time.Minute)
	expect.Equal(g.t, "what Slurm has", g.Loaded(), base)
	expect.Equal(g.t, "the accepted file", g.accepted(), base)
	g.stateIs(stateJobs)
}

func (g *rig) runtimePartition() {
	expect.NoError(g.t, g.Admin("root", "create", "PartitionName=extra"))
	g.PutJob(slurmtest.Job{ID: jobID, State: slurm.JobPending, Partition: "extra"})
	g.edit("slurm.conf", good)
	g.expect(promised, "", waits+"the partition extra is not in slurm.conf")
}

func (g *rig) removalWithRestart() {
	g.edit("slurm.conf", base+"PartitionName=other Nodes=ALL\n")
	g.expect(promised, once, reconfigured)
	g.addJob()
	g.edit("slurm.conf", base+"AccountingStorageType=accounting_storage/slurmdbd\n")
	g.expect(promised, "", "a restart without the partition other ends each running job")
}

func (g *rig) unknownJobs() {
	g.SetUnreachable(true)
	g.edit("slurm.conf", renamed)
	g.expect(long, "", "ReconfigureWaiting: The change is not applied: it may end jobs")
	expect.Equal(g.t, "the accepted file", g.accepted(), base)
}

func (g *rig) controllerRestarts() {
	g.addPod("worker", slurm.Worker)
	// Slurm's own hash does not show this edit.
	g.edit("cgroup.conf", "CgroupPlugin=autodetect\n")
	g.expect(2*time.Second, "")
	g.restart()
	// This is just up to the reconfigure.
	g.expect(roundGap+settleTime+time.Millisecond, once)
	g.restart()
	g.expect(long, "", reconfigured)
}

func (g *rig) unknownStart() {
	g = newRig(g.t, g.server, "24.11.5", map[string]string{"slurm.conf": base})
	g.edit("slurm.conf", good)
	g.expect(time.Minute, "", "ReconfigureWaiting: slurmctld runs with a slurm.conf that the worker controller has never seen")
	expect.NoError(g.t, g.Admin("root", "reconfigure"))
	g.expect(time.Minute, "")
	g.stateIs(stateApplied)
}

// storedRecord has every field that release f08d572 wrote to the Lease, and that release's Pods.
func (g *rig) storedRecord() {
	const stored = `{"release":2411,"files":{"/etc/slurm/slurm.conf":"0123456789abcdef"},"configMaps":["conf"],` +
		`"running":{"digest":"1123456789abcdef","settings":{"ClusterName":"a51146d38077ff99"},"findings":["2123456789abcdef"],"includes":["hosts.conf"]},` +
		`"since":{"/etc/slurm/hosts.conf":"2026-01-01T00:00:00Z"},"gpuLines":"2026-01-02T00:00:00Z","edited":true,` +
		`"attempt":{"digest":"3123456789abcdef","count":2,"at":"2026-01-03T00:00:00Z"},` +
		`"repeat":{"after":"2026-01-04T00:00:00Z","always":true,"late":["uid"]},"told":"4123456789abcdef"}`
	g = newRig(g.t, g.server, "24.11.5", map[string]string{"slurm.conf": base})
	lease := &coordinationv1.Lease{ObjectMeta: g.meta("record")}
	lease.Annotations = map[string]string{recordAnnotation: stored}
	g.create(lease)
	g.addPod("old", slurm.Worker, func(pod *corev1.Pod) { pod.Spec.Volumes[0].ConfigMap.Name = "conf" })
	g.expect(time.Minute, "", "also get edits that are not accepted. Restart them: old", "other files than those that were last applied")
	g.edit("slurm.conf", good)
	g.expect(promised, once, reconfigured)
	expect.Equal(g.t, "the old Pod's annotation", g.stamp("old"), g.stamp(self))
}

func (g *rig) slurmIsDown() {
	g.SetUnreachable(true)
	g.edit("slurm.conf", good)
	g.expect(long, "", "ReconfigureWaiting: The Pods have the files")
	g.start("24.11.5")
	g.expect(promised, once, reconfigured)
}

// untilReconfigure returns just after the reconfigure for an edit, before slurmctld is asked again.
func (g *rig) untilReconfigure(pairs ...string) {
	g.edit(pairs...)
	g.expect(roundGap+settleTime+time.Millisecond, once)
}

func (g *rig) slurmDies() {
	g.untilReconfigure("job_submit.lua", "end")
	g.end(time.Hour, 1, "debug: one\nerror: lua: job_submit.lua:1: <eof> expected\nfatal: failed to initialize job_submit plugin\n")
	g.expect(2*roundGap, "", undid+"slurmctld ended with the exit code 1: error: lua: job_submit.lua:1: <eof> expected; fatal: failed")
	g.stateIs(stateFailed)
	_, err := os.Stat(filepath.Join(g.dir, "job_submit.lua"))
	expect.Equal(g.t, "the Pod's file is gone", errors.Is(err, fs.ErrNotExist), true)
	// Some slurmd may have read the other files.
	g.start("24.11.5")
	g.expect(long, once)
	g.replacePod("24.11.5")
	g.expect(long, "")
	g.stateIs(stateFailed)

	g.edit("job_submit.lua", "return 0")
	g.expect(promised, once, reconfigured)
	g.stateIs(stateApplied)
}

func (g *rig) slurmHangs() {
	g.untilReconfigure("slurm.conf", good)
	g.SetUnreachable(true)
	g.now = g.now.Add(comebackTime - time.Second)
	g.expect(promised, "", undid+"slurmctld has not answered")
	expect.Equal(g.t, "the accepted file", g.accepted(), base)
}

func (g *rig) slurmIsKilled() {
	g.untilReconfigure("slurm.conf", good)
	g.end(time.Hour, 137, "")
	g.expect(2*time.Second, "")
	g.start("24.11.5")
	g.expect(promised, once, reconfigured)
}

func (g *rig) crashLoop() {
	g.end(0, 1, "fatal: no state")
	const cure = base + "AccountingStorageType=accounting_storage/slurmdbd\n"
	g.edit("slurm.conf", cure)
	g.expect(time.Minute, "", "The Pods have the files")
	g.start("24.11.5")
	g.expect(promised, once, reconfigured)
	expect.Equal(g.t, "what Slurm has", g.Loaded(), cure)
}

func (g *rig) otherFile() {
	frozen := filepath.Join(g.t.TempDir(), "slurm.conf")
	expect.WriteFile(g.t, frozen, base)
	g.Start("24.11.5", frozen, g.file())
	g.edit("slurm.conf", good)
	g.expect(long, "reconfigure; reconfigure; reconfigure",
		"ReconfigureFailed: The change is not in effect: after the reconfigure, slurmctld has another slurm.conf", undid+"after the reconfigure")
	g.stateIs(stateFailed)
}

func (g *rig) slowKubelet() {
	g.addPod("worker", slurm.Worker)
	g.stalled = true
	g.edit("slurm.conf", good)
	g.expect(roundGap, "")
	first := g.stamp("worker")
	g.expect(time.Minute, "", "ReconfigureWaiting: The change waits for the kubelet to give controller the new files")
	expect.Equal(g.t, "the worker's annotation, meanwhile", g.stamp("worker"), first)
	g.stalled = false
	g.expect(3*promised, once, reconfigured)
	expect.Equal(g.t, "the worker was annotated again", g.stamp("worker") != first, true)
}

func (g *rig) stragglers() {
	started := g.now.Add(-time.Hour)
	g.addPod("sub", slurm.Worker, func(pod *corev1.Pod) { pod.Spec.Containers[0].VolumeMounts[0].SubPath = "slurm.conf" })
	g.addPod("copy", slurm.Login, func(pod *corev1.Pod) { pod.Spec.Containers[0].VolumeMounts = nil })
	g.addPod("dead", slurm.Worker, func(pod *corev1.Pod) { pod.Status = statusOf(corev1.ConditionFalse, started) })
	g.addPod("pending", slurm.Worker, func(pod *corev1.Pod) { pod.Status = corev1.PodStatus{Phase: corev1.PodPending} })
	g.addPod("ended", slurm.Worker, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed })
	g.addPod("leaving", slurm.Worker)
	expect.NoError(g.t, g.server.Client.Delete(g.t.Context(), g.pod("leaving")))
	g.edit("slurm.conf", good)
	g.expect(promised, once, reconfigured, "conf Warning PodsNotUpdated: Some Pods may still have the old files. Terminating: leaving. "+
		"With a copy or a subPath, so restart them: copy, sub. Not ready, so they get the files once their Node answers: dead")
	expect.Equal(g.t, "the pending Pod's annotation", g.stamp("pending"), g.stamp(self))
	g.setStatus("dead", statusOf(corev1.ConditionTrue, started))
	g.expect(long, "")
}

func (g *rig) deletedConfigMap() {
	g.addPod("worker", slurm.Worker)
	g.edit("slurm.conf", good)
	g.expect(promised, once, reconfigured)
	expect.NoError(g.t, g.server.Client.Delete(g.t.Context(), g.configMap("conf")))
	stamp := g.stamp("worker")
	g.refresh()
	g.expect(long, "", "controller Warning ConfigMapMissing: The ConfigMap conf does not exist")
	g.stateIs(stateMissing)
	expect.Equal(g.t, "the accepted file", g.accepted(), good)
	expect.Equal(g.t, "the worker's annotation", g.stamp("worker"), stamp)
	g.create(&corev1.ConfigMap{ObjectMeta: g.meta("conf"), Data: map[string]string{"slurm.cfg": good}})
	g.expect(promised, "", "ConfigMapMissing: No ConfigMap has /etc/slurm/slurm.conf")
	g.edit("slurm.cfg", "", "slurm.conf", good)
	g.expect(promised, "", undone)
	g.stateIs(stateApplied)
}

func (g *rig) notReady() {
	g.edit("slurm.conf", good, "ready", "false")
	g.expect(promised, "", `ReconfigureWaiting: The change is not applied: the file "ready"`)
	g.edit("ready", "True\n")
	g.expect(promised, once, reconfigured)
}

func (g *rig) fixedLinks() {
	g.addPod("usual", slurm.Worker, launched("/slurmgate/bin/slurmgate-gate", api.AgentCommand))
	g.edit("slurm.conf", base+"Include one.conf\n", "one.conf", "KillWait=31\n")
	g.expect(promised, once, reconfigured)
	above := filepath.Join(filepath.Dir(g.dir), "above.conf")
	expect.WriteFile(g.t, above, "KillWait=32\n")
	g.edit("slurm.conf", base+"Include ../above.conf\n")
	g.expect(promised, "", invalid+"/etc/slurm/slurm.conf:6: a running worker of run-slurmd would not find ../above.conf. Write Include "+above)
	g.addPod("bare", slurm.Worker, launched())
	g.edit("slurm.conf", base+"Include more.conf\n", "more.conf", "KillWait=32\n")
	g.expect(promised, "", invalid+"/etc/slurm/slurm.conf:6: bare has run-slurmd without the agent, and would not find more.conf")
	g.edit("slurm.conf", base+"GresTypes=gpu\nInclude "+filepath.Join(g.dir, "more.conf")+"\n")
	g.expect(promised, once, reconfigured)
	g.edit("gres.conf", "name=gpu File=/dev/nvidia0\n")
	g.expect(promised, "", invalid+"/etc/slurm/gres.conf:1: bare has run-slurmd")
}

func (g *rig) policy() {
	g.addPod("plain", "", func(pod *corev1.Pod) { pod.Labels = nil })
	own := g.reconciler.writer
	try := func(pod, patch string) error {
		return own.Status().Patch(g.t.Context(), g.pod(pod), client.RawPatch(types.MergePatchType, []byte(patch)), client.DryRunAll)
	}
	const refresh, denied = `{"metadata":{"annotations":{"` + api.RefreshAnnotation + `":"1"}}}`, "the worker controller may change only"
	expect.Eventually(g.t, denied, func() string { return fmt.Sprint(try("plain", refresh)) })
	expect.NoError(g.t, try(self, refresh))
	for _, patch := range []string{
		`{"metadata":{"annotations":{"karpenter.sh/do-not-disrupt":"true"}}}`, `{"metadata":{"labels":{"slurmgate.io/state":"idle"}}}`,
		`{"metadata":{"finalizers":["example.com/a"]}}`, `{"status":{"message":"a"}}`,
	} {
		expect.ErrorContains(g.t, try(self, patch), denied)
	}
	expect.ErrorContains(g.t, own.Delete(g.t.Context(), g.pod(self), client.DryRunAll), denied)
	const onlyCopies = "may write only slurmgate's copies"
	expect.Eventually(g.t, onlyCopies, func() string { return fmt.Sprint(own.Update(g.t.Context(), g.configMap("conf"), client.DryRunAll)) })
	expect.ErrorContains(g.t, own.Delete(g.t.Context(), g.configMap("conf"), client.DryRunAll), onlyCopies)
	expect.ErrorContains(g.t, own.Create(g.t.Context(), &corev1.ConfigMap{ObjectMeta: g.meta("new")}, client.DryRunAll), onlyCopies)
}
