package reconfigure

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
)

const (
	once         = "reconfigure"
	reconfigured = "conf Normal Reconfigured: Slurm 24.11 is reconfigured"
	invalid      = "conf Warning ConfigInvalid: The change is not applied: "
	restart      = "conf Warning RestartNeeded: The change is not applied: "
	undone       = "conf Normal ConfigInEffect: The ConfigMap is back"
	long         = 5 * time.Minute
)

func launched(gpus string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Command, pod.Annotations = []string{api.RunSlurmdPath}, map[string]string{gres.GPUsVariable.Annotation: gpus}
	}
}

func configless(pod *corev1.Pod) { pod.Spec.Volumes, pod.Spec.Containers[0].VolumeMounts = nil, nil }

func TestTheController(t *testing.T) {
	server := apiserver.New(t, apiserver.Options{})
	server.ApplyFiles(t, "manifests/base/workers.yaml")
	for name, test := range map[string]func(*rig){
		"a good change is applied, and once more for slow kubelets":     (*rig).goodChange,
		"with configless workers it is applied only once":               (*rig).configlessWorkers,
		"of quick edits the last is applied":                            (*rig).quickEdits,
		"an edit that lands while Slurm is asked stops the reconfigure": (*rig).lastMomentEdit,
		"a bad change is held, and undoing it reaches the Pods":         (*rig).badChange,
		"only new warnings hold a change":                               (*rig).warnings,
		"other files are checked and applied":                           (*rig).otherFiles,
		"a change that needs a restart waits for it":                    (*rig).needsRestart,
		"what needs a restart depends on the release":                   (*rig).oldRelease,
		"a restart of the controller loses nothing":                     (*rig).controllerRestarts,
		"nothing is applied to a slurm.conf that was never seen":        (*rig).unknownStart,
		"a change waits for slurmctld":                                  (*rig).slurmIsDown,
		"a slurmctld that dies is reported, and gets the correction":    (*rig).slurmDies,
		"a slurmctld with another file is not reconfigured for ever":    (*rig).otherFile,
		"a change waits for its own Pod's files":                        (*rig).slowKubelet,
		"Pods that cannot have the files are named, and block nothing":  (*rig).stragglers,
		"a deleted ConfigMap changes nothing":                           (*rig).deletedConfigMap,
		"the file ready holds a change":                                 (*rig).notReady,
		"a new Include waits for the workers that have links":           (*rig).newInclude,
		"a line on GPUs waits for the workers that have none":           (*rig).gpuLines,
		"the policy allows one annotation on other Slurm Pods":          (*rig).policy,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newRig(t, server, "24.11.5", map[string]string{"slurm.conf": base})
			g.expect(time.Minute, "")
			g.stateIs(stateApplied)
			expect.Equal(t, "the annotation, before any edit", g.stamp(self), "")
			test(g)
		})
	}
}

func (g *rig) goodChange() {
	g.addPod("worker", slurm.Worker)
	g.addPod("login", slurm.Login)
	g.addPod("other", slurm.Worker, func(pod *corev1.Pod) { pod.Spec.Volumes[0].ConfigMap.Name = "other" })
	g.edit("slurm.conf", good)
	g.expect(roundGap/2, "")
	g.stateIs(statePending)
	first := g.stamp("worker")
	g.expect(promised/2, once, reconfigured+" for the change of slurm.conf")
	expect.Equal(g.t, "what Slurm has", g.Loaded(), good)
	expect.Equal(g.t, "the worker was annotated twice", first != "" && g.stamp("worker") != first, true)
	expect.Equal(g.t, "the login Pod's annotation", g.stamp("login"), g.stamp("worker"))
	expect.Equal(g.t, "another cluster's Pod's annotation", g.stamp("other"), "")
	g.stateIs(stateApplied)

	g.expect(90*time.Second, "")
	g.expect(long, once, "conf Normal ReconfiguredAgain")
	expect.Equal(g.t, "the counters", fmt.Sprint(g.metric("reconfigures_total", "applied"), g.metric("reconfigures_total", "repeated")), "1 1")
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

func (g *rig) lastMomentEdit() {
	g.edit("slurm.conf", good)
	g.expect(roundGap+settleTime, "")
	g.Before(func(string) error {
		g.edit("slurm.conf", base+"KillWait=soon\n")
		return nil
	})
	g.expect(promised, "", invalid)
}

func (g *rig) badChange() {
	g.addPod("worker", slurm.Worker)
	g.edit("slurm.conf", base+"Include more.conf\n", "more.conf", "\nKillWait=soon\n")
	g.expect(promised, "", invalid+"/etc/slurm/more.conf:2: KillWait")
	expect.Equal(g.t, "the worker's annotation", g.stamp("worker"), "")
	// The kubelet delivers it all the same, and scontrol then fails.
	g.refresh()
	g.Before(func(string) error { return errors.New("scontrol says: fatal: Unable to process configuration file") })
	g.restart()
	g.expect(time.Minute, "")
	g.stateIs(stateInvalid)

	g.edit("slurm.conf", base, "more.conf", "")
	g.expect(roundGap, "")
	expect.Equal(g.t, "the Pod's file", expect.ReadFile(g.t, g.file()), base)
	g.Before(nil)
	g.expect(long, "", undone)
	g.stateIs(stateApplied)
}

func (g *rig) warnings() {
	const doubtful = base + "MaxNodeCount=65\n"
	g.edit("slurm.conf", doubtful)
	g.expect(promised, "", invalid+"/etc/slurm/slurm.conf:6: MaxNodeCount")
	expect.Contains(g.t, g.told[0], `set slurm.check: "off"`)
	expect.Equal(g.t, "the refusals", g.metric("reconfigures_total", "refused"), 1)
	annotate := func(value string) {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"annotations":{"slurm.check":`+value+`}}}`))
		expect.NoError(g.t, g.server.Client.Patch(g.t.Context(), g.configMap(), patch))
	}
	annotate(`" Off"`)
	g.expect(promised, once, reconfigured)
	g.edit("slurm.conf", doubtful+"KillWait=soon\n")
	g.expect(promised, "", invalid)
	annotate("null")
	g.edit("slurm.conf", "KillWait=31\n"+doubtful)
	g.expect(promised, once, reconfigured)
}

func (g *rig) otherFiles() {
	g.edit("cgroup.conf", "CgroupPlugin=disabled\r\nConstrainCore=yes\r\n", "topology.conf", "Include none.conf\nSwitchName s0\n")
	g.expect(promised, "", invalid+`/etc/slurm/cgroup.conf:2: "ConstrainCore" is not a key of cgroup.conf (did you mean "ConstrainCores"?); `+
		`/etc/slurm/topology.conf:1: the included file "/etc/slurm/none.conf" does not exist; /etc/slurm/topology.conf:2: "SwitchName s0" is not Key=Value`)
	g.edit("cgroup.conf", "\ufeffCgroupPlugin=disabled\n", "topology.conf", "Include topology.conf\n")
	g.expect(promised, "", invalid+"/etc/slurm/cgroup.conf:1: the file starts with a UTF-8 byte order mark (BOM), which Slurm refuses; save it as UTF-8 without BOM; "+
		"/etc/slurm/topology.conf:1: include cycle")
	g.edit("cgroup.conf", "# Converted\rCgroupPlugin=disabled\r", "topology.conf", "")
	g.expect(promised, "", invalid+"/etc/slurm/cgroup.conf:1: lines end in a bare CR")
	g.edit("cgroup.conf", "cgroupplugin=disabled\r\n")
	g.expect(promised, once, reconfigured+" for the change of cgroup.conf")
	g.edit("cgroup.conf", "", "slurm.conf", base+"Include more.conf\n", "more.conf", "KillWait=31\n")
	g.expect(promised, once, reconfigured+" for the change of cgroup.conf, more.conf, slurm.conf")
	// The Pod still has the file.
	g.edit("more.conf", "")
	g.expect(promised, "", invalid+`/etc/slurm/slurm.conf:6: the included file "/etc/slurm/more.conf" does not exist`)
}

func (g *rig) needsRestart() {
	g.edit("slurm.conf", good+"SlurmdSpoolDir=/spool\n")
	g.expect(promised, "", restart+"on Slurm 24.11, SlurmdSpoolDir (/etc/slurm/slurm.conf:7) needs a restart of slurmctld and of every worker")
	g.refresh()
	g.expect(time.Minute, "")
	g.stateIs(stateRestart)
	g.Start("24.11.5", g.file(), g.file())
	g.expect(long, "", "conf Normal ConfigInEffect: slurmctld has restarted")
	g.stateIs(stateApplied)
}

func (g *rig) oldRelease() {
	g.edit("slurm.conf", strings.Replace(base, "64", "65", 1))
	g.expect(promised, once, reconfigured)
	g.Start("22.05.8", g.file(), g.file())
	g.edit("slurm.conf", good)
	g.expect(promised, "", restart+"on Slurm 22.05, MaxNodeCount (/etc/slurm/slurm.conf:4) needs a restart of slurmctld.")
	// The workers have yet to read the rest of that edit.
	g.refresh()
	g.Start("22.05.8", g.file(), g.file())
	g.expect(promised, once, "Reconfigured: Slurm 22.05")
	g.edit("gres.conf", "Name=nic Type=a\n")
	g.expect(promised, once, "Reconfigured", "RestartNeeded: On Slurm 22.05, a change of Type or Cores")
}

func (g *rig) controllerRestarts() {
	g.addPod("worker", slurm.Worker)
	g.restart()
	g.expect(time.Minute, "")
	// Slurm's own hash does not show this edit.
	g.edit("cgroup.conf", "CgroupPlugin=disabled\n")
	g.refresh()
	g.restart()
	g.expect(2*time.Second, "")
	g.restart()
	g.expect(promised, once, reconfigured)
	g.restart()
	g.expect(long, once, "ReconfiguredAgain")
}

func (g *rig) unknownStart() {
	g = newRig(g.t, g.server, "24.11.5", map[string]string{"slurm.conf": base})
	g.edit("slurm.conf", good)
	g.refresh()
	g.expect(time.Minute, "", "ReconfigureWaiting: slurmctld runs with a slurm.conf that the worker controller has never seen")
	expect.NoError(g.t, g.Admin("root", "reconfigure"))
	g.expect(time.Minute, "")
	g.stateIs(stateApplied)

	// Its Pod still has the files that slurmctld read.
	g = newRig(g.t, g.server, "24.11.5", map[string]string{"slurm.conf": base})
	g.edit("slurm.conf", good)
	g.expect(promised, once, reconfigured)
}

func (g *rig) slurmIsDown() {
	g.SetUnreachable(true)
	g.edit("slurm.conf", good)
	g.expect(time.Minute, "", "ReconfigureWaiting: The Pods have the files")
	g.Start("24.11.5", g.file(), g.file())
	g.SetUnreachable(false)
	g.expect(promised, once, reconfigured)
}

func (g *rig) slurmDies() {
	dead := false
	g.Before(func(command string) error {
		g.SetUnreachable(dead)
		dead = dead || command == "scontrol reconfigure"
		return nil
	})
	g.edit("slurm.conf", good)
	g.expect(comebackTime, once, "conf Warning ReconfigureFailed: The change is not in effect: slurmctld has not answered")
	g.stateIs(stateFailed)
	g.edit("slurm.conf", base)
	g.expect(roundGap, "")
	expect.Equal(g.t, "the Pod's file", expect.ReadFile(g.t, g.file()), base)
	g.Before(nil)
	g.Start("24.11.5", g.file(), g.file())
	g.SetUnreachable(false)
	// Some slurmd may have read the other file.
	g.expect(promised, once, reconfigured)
}

func (g *rig) otherFile() {
	frozen := filepath.Join(g.t.TempDir(), "slurm.conf")
	expect.WriteFile(g.t, frozen, base)
	g.Start("24.11.5", frozen, g.file())
	g.edit("slurm.conf", good)
	g.expect(long, "reconfigure; reconfigure; reconfigure", "ReconfigureFailed: The change is not in effect: after the reconfigure, slurmctld has another slurm.conf")
	g.stateIs(stateFailed)
	g.Start("24.11.5", g.file(), g.file())
	g.expect(promised, once, reconfigured)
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
	g.expect(long, once, "ReconfiguredAgain")
	g.setStatus("dead", statusOf(corev1.ConditionTrue, started))
	g.expect(long, once, "ReconfiguredAgain")
}

func (g *rig) deletedConfigMap() {
	g.addPod("worker", slurm.Worker)
	g.edit("slurm.conf", good)
	g.expect(promised, once, reconfigured)
	expect.NoError(g.t, g.server.Client.Delete(g.t.Context(), g.configMap()))
	stamp := g.stamp("worker")
	g.refresh()
	g.expect(long, "", "controller Warning ConfigMapMissing: The ConfigMap conf does not exist")
	g.stateIs(stateMissing)
	expect.Equal(g.t, "the worker's annotation", g.stamp("worker"), stamp)
	g.create(&corev1.ConfigMap{ObjectMeta: g.meta("conf"), Data: map[string]string{"slurm.cfg": good}})
	g.expect(promised, "", "ConfigMapMissing: No ConfigMap that controller mounts has /etc/slurm/slurm.conf")
	g.edit("slurm.cfg", "", "slurm.conf", good)
	g.expect(promised, once, "ReconfiguredAgain")
	g.stateIs(stateApplied)
}

func (g *rig) notReady() {
	g.edit("slurm.conf", good, "ready", "false")
	g.expect(promised, "", `ReconfigureWaiting: The change is not applied: the file "ready"`)
	g.edit("ready", "True\n")
	g.expect(promised, once, reconfigured)
}

func (g *rig) newInclude() {
	g.addPod("cpu", slurm.Worker, launched("none"))
	g.addPod("gpu", slurm.Worker, launched("nvidia:h100:1"))
	g.edit("slurm.conf", base+"Include more.conf\n", "more.conf", "KillWait=31\n")
	g.expect(promised, "", restart+"/etc/slurm/slurm.conf:6: the slurmd of gpu started before more.conf existed")
	g.edit("slurm.conf", base+"Include "+filepath.Join(g.dir, "more.conf")+"\n")
	g.expect(promised, once, reconfigured)
	// That the file has been applied gives the worker no link to it.
	g.edit("slurm.conf", base+"Include more.conf\n")
	g.expect(promised, "", restart)
	g.setStatus("gpu", statusOf(corev1.ConditionTrue, g.now))
	g.expect(promised, once, reconfigured)
}

func (g *rig) gpuLines() {
	g.addPod("cpu", slurm.Worker, launched("none"))
	g.addPod("gpu", slurm.Worker, launched("nvidia:h100:1"))
	g.edit("gres.conf", "Name=nic Count=1\n")
	g.expect(promised, once, reconfigured, "With run-slurmd's copy of gres.conf, so restart them: gpu")
	g.edit("gres.conf", "Name=nic Count=1\nname=GPU File=/dev/nvidia0\n")
	g.expect(promised, "", restart+"/etc/slurm/gres.conf:2: the slurmd of cpu has no GPU")
	g.setStatus("cpu", statusOf(corev1.ConditionTrue, g.now))
	g.expect(promised, once, reconfigured, "restart them: cpu, gpu")
}

func (g *rig) policy() {
	g.addPod("plain", "", func(pod *corev1.Pod) { pod.Labels = nil })
	own := g.reconciler.client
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
	expect.ErrorContains(g.t, own.Update(g.t.Context(), g.configMap(), client.DryRunAll), "forbidden")
}
