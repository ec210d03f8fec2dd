package relay

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/expect"
)

const accepted, previous, absent = api.AcceptedPrefix + "conf", api.PreviousPrefix + "conf", "absent"

func TestTheFateOfACopy(t *testing.T) {
	at := func(second int64) metav1.PartialObjectMetadata {
		return metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: "source", CreationTimestamp: metav1.Unix(second, 0)}}
	}
	source, mirrored, foreign := &configMap{PartialObjectMetadata: at(2)}, &configMap{ours: true}, &configMap{}
	kept, keptForAnother := &configMap{ours: true, kept: true, keptFor: "source"}, &configMap{ours: true, kept: true, keptFor: "deleted"}
	old, leaving, fresh := &slurmPod{PartialObjectMetadata: at(1)}, &slurmPod{PartialObjectMetadata: at(1), terminating: true}, &slurmPod{PartialObjectMetadata: at(2), keeps: true}
	starting, running, stopping := &slurmPod{role: slurm.Controller}, &slurmPod{role: slurm.Controller, opened: true}, &slurmPod{role: slurm.Controller, terminating: true}
	type pods = []*slurmPod
	for name, c := range map[string]struct {
		state copyState
		want  fate
	}{
		"a ConfigMap that no Pod mounts":            {copyState{source, nil, nil}, leave},
		"a Pod before its ConfigMap":                {copyState{nil, nil, pods{old}}, leave},
		"a missing copy":                            {copyState{source, nil, pods{old}}, follow},
		"a mounted copy":                            {copyState{source, mirrored, pods{leaving}}, follow},
		"an unused copy":                            {copyState{source, mirrored, nil}, remove},
		"somebody else's ConfigMap with the prefix": {copyState{nil, foreign, nil}, leave},
		"a kept copy without Pods":                  {copyState{source, kept, nil}, leave},
		"a kept copy without Pods or a source":      {copyState{nil, kept, nil}, remove},
		"a kept copy without a source":              {copyState{nil, kept, pods{old}}, leave},
		"the controller's Pod is away":              {copyState{source, kept, pods{old}}, leave},
		"a new controller without reconfigure":      {copyState{source, kept, pods{old, starting}}, follow},
		"the same beside one with reconfigure":      {copyState{source, kept, pods{starting, fresh}}, leave},
		"the keeper in a login Pod is away":         {copyState{source, kept, pods{running}}, takeBack},
		"the controller stops while that is away":   {copyState{source, kept, pods{stopping}}, leave},
		"a source replaced under running Pods":      {copyState{source, keptForAnother, pods{old, fresh}}, leave},
		"a fresh install":                           {copyState{source, keptForAnother, pods{leaving, fresh}}, follow},
		"a fresh install before its Pods":           {copyState{source, keptForAnother, nil}, follow},
	} {
		t.Run(name, func(t *testing.T) { expect.Equal(t, "the fate", c.state.fate(), c.want) })
	}
}

// mounting makes an unscheduled Pod that mounts only one ConfigMap.
func mounting(name string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.NodeName, pod.Spec.Volumes = "", pod.Spec.Volumes[1:]
		pod.Spec.Volumes[0].ConfigMap.Name = name
	}
}

func asController(pod *corev1.Pod) { pod.Labels["slurmgate.io/role"] = "controller" }

func withKeeper(pod *corev1.Pod) {
	pod.Spec.InitContainers = append(pod.Spec.InitContainers, corev1.Container{Name: api.WorkersName, Image: "a", Command: []string{api.ReconfigureFlag + "/a"}})
}

func (n namespace) setConfigMap(name, data string) {
	n.t.Helper()
	n.Apply(n.t, fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: %s}\ndata: {%s}", name, n.name, data))
}

func (n namespace) patchConfigMap(name, patch string) {
	n.t.Helper()
	_, err := n.Clientset.CoreV1().ConfigMaps(n.name).Patch(n.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	expect.NoError(n.t, err)
}

func (n namespace) deleteConfigMap(name string) {
	n.t.Helper()
	expect.NoError(n.t, n.Clientset.CoreV1().ConfigMaps(n.name).Delete(n.t.Context(), name, metav1.DeleteOptions{}))
}

func (n namespace) deletePod(name string) {
	n.t.Helper()
	expect.NoError(n.t, n.Clientset.CoreV1().Pods(n.name).Delete(n.t.Context(), name, metav1.DeleteOptions{}))
}

func (n namespace) configMap(name string) *corev1.ConfigMap {
	n.t.Helper()
	got, err := n.Clientset.CoreV1().ConfigMaps(n.name).Get(n.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	expect.NoError(n.t, err)
	return got
}

// files returns a ConfigMap's files as "key=content ...", and then the keys of its annotations.
func (n namespace) files(name string) string {
	got := n.configMap(name)
	if got == nil {
		return absent
	}
	var all []string
	for key, content := range got.Data {
		all = append(all, key+"="+content)
	}
	for key, content := range got.BinaryData {
		all = append(all, fmt.Sprintf("%s=%x", key, content))
	}
	slices.Sort(all)
	return strings.Join(append(all, slices.Sorted(maps.Keys(got.Annotations))...), " ")
}

func (n namespace) waitForFiles(name, want string) {
	n.t.Helper()
	expect.EventuallyEqual(n.t, name, func() string { return n.files(name) }, want)
}

// settle returns once the relay has seen all changes so far, and has had the time for a copy of its own.
func (n namespace) settle() {
	n.t.Helper()
	name := fmt.Sprint("marker-", time.Now().UnixNano())
	n.addPod(name, mounting(api.AcceptedPrefix+name))
	for _, turn := range []string{"one", "two"} {
		n.setConfigMap(name, "a: "+turn)
		n.waitForFiles(api.AcceptedPrefix+name, "a="+turn)
	}
}

// keep does what a worker controller does, and returns the copy's files.
func (n namespace) keep() string {
	n.t.Helper()
	n.patchConfigMap(accepted, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q,%q:"24.11",%q:"{}"}},"data":{%q:"v"}}`,
		api.KeptAnnotation, n.configMap("conf").UID, api.ReleaseAnnotation, api.ConfigStatusAnnotation, api.VersionFile))
	n.setConfigMap(previous, "a: older")
	return n.files(accepted)
}

func testMirror(t *testing.T, n namespace) {
	n.start(Options{})
	n.addPod("p", mounting(accepted))
	n.Apply(t, `{apiVersion: v1, kind: ConfigMap, immutable: true, data: {a: one}, binaryData: {b: /w==}, metadata: {name: conf, namespace: `+n.name+`,
  labels: {app: a}, annotations: {a: b}, ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: u}]}}`)
	n.waitForFiles(accepted, "a=one b=ff")
	made := n.configMap(accepted)
	expect.Equal(t, "labels, owners and immutability", fmt.Sprint(made.Labels, made.OwnerReferences, made.Immutable), "map[slurmgate.io/accepted-copy:true] [] <nil>")

	n.deleteConfigMap("conf")
	n.settle()
	expect.Equal(t, "the copy of a deleted source", n.files(accepted), "a=one b=ff")
	n.setConfigMap("conf", "a: two")
	n.waitForFiles(accepted, "a=two")
	n.patchConfigMap(accepted, `{"data":{"a":"by hand"}}`)
	n.waitForFiles(accepted, "a=two")
	n.deleteConfigMap(accepted)
	n.waitForFiles(accepted, "a=two")

	n.addPod("waiting", mounting(accepted), func(pod *corev1.Pod) { pod.Spec.NodeName = "n1" })
	digest := n.waitForNudge("waiting", "")
	n.setConfigMap("conf", "a: three")
	n.waitForNudge("waiting", digest)
}

func testKept(t *testing.T, n namespace) {
	n.start(Options{})
	n.setConfigMap("conf", "a: good")
	n.addPod("worker", mounting(accepted))
	n.addPod("controller", mounting(accepted), asController, withKeeper)
	n.waitForFiles(accepted, "a=good")
	kept := n.keep()
	n.setConfigMap("conf", "a: held")
	n.deletePod("controller")
	n.settle()
	expect.Equal(t, "the copy while the controller is away", n.files(accepted), kept)
	expect.Equal(t, "the previous copy", n.files(previous), "a=older")

	n.addPod("controller", mounting(accepted), asController)
	n.waitForFiles(accepted, "a=held")
	n.waitForFiles(previous, absent)
}

func testFreshInstall(_ *testing.T, n namespace) {
	n.start(Options{})
	n.setConfigMap("conf", "a: first")
	n.addPod("controller", mounting(accepted), asController, withKeeper)
	n.waitForFiles(accepted, "a=first")
	n.keep()
	n.deleteConfigMap("conf")
	n.deletePod("controller")
	n.setConfigMap("conf", "a: second")
	n.waitForFiles(accepted, "a=second")
	n.waitForFiles(previous, absent)
}

func testUnused(_ *testing.T, n namespace) {
	clock := clocktesting.NewFakeClock(time.Now())
	n.start(Options{Clock: clock})
	n.setConfigMap("conf", "a: one")
	n.addPod("p", mounting(accepted))
	n.waitForFiles(accepted, "a=one")
	// The queue has a real clock, so an edit makes the relay look.
	edits := 0
	later := func(by time.Duration) string {
		clock.Step(by)
		edits++
		n.setConfigMap("conf", fmt.Sprint("a: edit", edits))
		return fmt.Sprint("a=edit", edits)
	}
	n.waitForFiles(accepted, later(2*unusedFor))

	n.patchPod("p", `{"status":{"phase":"Succeeded"}}`, "status")
	n.settle()
	n.waitForFiles(accepted, later(0))
	n.waitForFiles(accepted, later(unusedFor-time.Second))
	later(time.Second)
	n.waitForFiles(accepted, absent)
}

func testRefusedCopy(t *testing.T, n namespace) {
	n.setConfigMap("conf", "a: one")
	quotas := n.Clientset.CoreV1().ResourceQuotas(n.name)
	n.Apply(t, "apiVersion: v1\nkind: ResourceQuota\nmetadata: {name: q, namespace: "+n.name+"}\nspec: {hard: {configmaps: 1}}")
	_, err := quotas.Patch(t.Context(), "q", types.MergePatchType, []byte(`{"status":{"hard":{"configmaps":1},"used":{"configmaps":1}}}`), metav1.PatchOptions{}, "status")
	expect.NoError(t, err)
	n.start(Options{})
	n.addPod("p", mounting(accepted))
	expect.Eventually(t, "conf CopyFailed The relay cannot write "+accepted, func() (all string) {
		events, err := n.Clientset.CoreV1().Events(n.name).List(t.Context(), metav1.ListOptions{})
		expect.NoError(t, err)
		for _, e := range events.Items {
			all += fmt.Sprintln(e.InvolvedObject.Name, e.Reason, e.Message)
		}
		return all
	})
	expect.NoError(t, quotas.Delete(t.Context(), "q", metav1.DeleteOptions{}))
	n.waitForFiles(accepted, "a=one")
}

func testBusyTenant(t *testing.T, n namespace) {
	calm := newNamespace(t, n.Server, "calm")
	for i := range copyBurst + 1 {
		n.setConfigMap(fmt.Sprint("c", i), "")
		n.addPod(fmt.Sprint("p", i), mounting(fmt.Sprint(api.AcceptedPrefix, "c", i)))
	}
	clock := clocktesting.NewFakeClock(time.Now())
	start(t, n.ServiceAccount(system, account), Options{Namespaces: []string{n.name, calm.name}, Clock: clock})
	copies := func() int {
		list, err := n.Clientset.CoreV1().ConfigMaps(n.name).List(t.Context(), metav1.ListOptions{LabelSelector: api.CopyLabel})
		expect.NoError(t, err)
		return len(list.Items)
	}
	calm.settle()
	expect.Equal(t, "the busy namespace has all its copies", copies() > copyBurst, false)
	expect.EventuallyEqual(t, "its copies", func() int {
		clock.Step(copyBurst * copyInterval)
		return copies()
	}, copyBurst+1)
}

func testCopiesPolicy(t *testing.T, n namespace) {
	configMaps := kubernetes.NewForConfigOrDie(n.ServiceAccount(system, account)).CoreV1().ConfigMaps(n.name)
	const refused, allowed = "may write only accepted copies", "<nil>"
	dryRun := []string{metav1.DryRunAll}
	for name, want := range map[string]struct{ write, remove string }{"conf": {refused, refused}, accepted: {allowed, allowed}, previous: {refused, allowed}} {
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
		expect.Eventually(t, want.write, func() string {
			_, err := configMaps.Create(t.Context(), object, metav1.CreateOptions{DryRun: dryRun})
			return fmt.Sprint(err)
		})
		n.setConfigMap(name, "a: b")
		_, err := configMaps.Update(t.Context(), object, metav1.UpdateOptions{DryRun: dryRun})
		expect.Contains(t, fmt.Sprint(err), want.write)
		expect.Contains(t, fmt.Sprint(configMaps.Delete(t.Context(), name, metav1.DeleteOptions{})), want.remove)
	}
}
