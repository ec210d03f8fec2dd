package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/test/sandbox"
)

// bench is one run. Its sandbox starts when a part first asks for a namespace.
type bench struct {
	ctx      context.Context
	trialRun bool
	box      *sandbox.Sandbox
	// controllersStopped is set once the scheduler and the controllers are gone.
	controllersStopped bool
}

func (b *bench) repeats(n int) int {
	if b.trialRun {
		return max(1, n/10)
	}
	return n
}

// shared is the directory that every Pod has as /bench. It holds the program inpod.
func (b *bench) shared() string { return b.box.Dir() + "/bench" }

func (b *bench) start() {
	if b.box == nil {
		b.box = must(sandbox.Start(b.ctx, sandbox.Options{Suites: []sandbox.Suite{sandbox.Slurm2411}, Progress: os.Stdout}))
		b.output("go", "build", "-o", b.shared()+"/", "./test/bench/inpod", "./cmd/slurmgate-gate")
	}
}

// stopControllers stops what would act on Pods and Nodes that are not meant to run.
func (b *bench) stopControllers() {
	if !b.controllersStopped {
		b.kubectl("scale deployment --namespace=node-feature-discovery --all --replicas=0")
		b.kubectl("scale deployment --namespace=slurmgate-system slurmgate-cluster-source --replicas=0")
		b.kubectl("wait pods --all-namespaces --for=delete --timeout=5m", "--selector=app in (nfd-master,nfd-gc)")
		b.kubectl("wait pods --all-namespaces --for=delete --timeout=5m --selector=app.kubernetes.io/name=slurmgate-cluster-source")
		check(b.box.Kill(b.ctx, sandbox.Scheduler, sandbox.ControllerManager))
		b.controllersStopped = true
	}
}

// kubectl splits command at spaces, and not more.
func (b *bench) kubectl(command string, more ...string) string {
	return must(b.box.Kubectl(b.ctx, append(strings.Fields(command), more...)...))
}

func (b *bench) apply(manifest string) {
	must(b.box.KubectlInput(b.ctx, manifest, "apply", "--filename=-"))
}

// namespace is a part's place in the cluster.
type namespace struct {
	*bench
	name string
	core typedcorev1.CoreV1Interface
	pods typedcorev1.PodInterface
	// seen holds the Pods with the label app, so that waiting for one costs the cluster nothing.
	seen cache.Store
}

func (b *bench) namespace(name string) namespace {
	b.start()
	b.apply("apiVersion: v1\nkind: Namespace\nmetadata: {name: " + name + "}")
	// The controller that makes this account may be quicker, or gone.
	_, err := b.box.Client.CoreV1().ServiceAccounts(name).Create(b.ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	check(client.IgnoreAlreadyExists(err))
	informer := coreinformers.NewFilteredPodInformer(b.box.Client, name, 0, nil, func(options *metav1.ListOptions) { options.LabelSelector = "app" })
	go informer.RunWithContext(b.ctx)
	core := b.box.Client.CoreV1()
	return namespace{b, name, core, core.Pods(name), informer.GetStore()}
}

// newPod returns a Pod that runs a script once.
func (n namespace) newPod(name, image, script string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: new(int64(0)),
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			Containers: []corev1.Container{{
				Name: "main", Image: image, Command: []string{"sh", "-c", script},
				VolumeMounts: []corev1.VolumeMount{{Name: "bench", MountPath: "/bench"}},
			}},
			Volumes: []corev1.Volume{{Name: "bench", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: n.shared()}}}},
		},
	}
}

func (n namespace) create(pod *corev1.Pod) { must(n.pods.Create(n.ctx, pod, metav1.CreateOptions{})) }

// remove returns once the Pods are gone.
func (n namespace) remove(names ...string) {
	for _, name := range names {
		check(n.pods.Delete(n.ctx, name, metav1.DeleteOptions{}))
	}
	for _, name := range names {
		n.await(name, isGone)
	}
}

// await waits for a Pod to pass a test. One that does not exist is empty.
func (n namespace) await(name string, test func(*corev1.Pod) bool) {
	for limit := time.Now().Add(5 * time.Minute); ; time.Sleep(10 * time.Millisecond) {
		pod := &corev1.Pod{}
		if object, ok, _ := n.seen.GetByKey(n.name + "/" + name); ok {
			pod = object.(*corev1.Pod)
		}
		if test(pod) {
			return
		}
		if pod.Status.Phase == corev1.PodFailed || time.Now().After(limit) {
			check(fmt.Errorf("the Pod %s is stuck:\n%s\n%s", name, must(yaml.Marshal(pod.Status)), n.kubectl("logs --all-containers --ignore-errors --tail=10 -n "+n.name+" "+name)))
		}
	}
}

// These are tests for await.
func isGone(pod *corev1.Pod) bool { return pod.Name == "" }

func hasStarted(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning || pod.Status.Phase == corev1.PodSucceeded
}

func isWaiting(pod *corev1.Pod) bool {
	statuses := pod.Status.InitContainerStatuses
	return len(statuses) > 0 && statuses[0].State.Waiting == nil
}

// logged waits for a text in a Pod's log, and returns when the container runtime got it.
func (n namespace) logged(pod, text string) time.Time {
	n.await(pod, hasStarted)
	log := must(n.pods.GetLogs(pod, &corev1.PodLogOptions{Container: "main", Timestamps: true, Follow: true}).Stream(n.ctx))
	defer log.Close()
	var all strings.Builder
	for lines := bufio.NewScanner(log); lines.Scan(); fmt.Fprintln(&all, lines.Text()) {
		if stamp, line, _ := strings.Cut(lines.Text(), " "); strings.Contains(line, text) {
			return must(time.Parse(time.RFC3339Nano, stamp))
		}
	}
	check(fmt.Errorf("the Pod %s never logged %q:\n%s", pod, text, &all))
	return time.Time{}
}

// shell runs a script in a Pod.
func (n namespace) shell(pod, script string) string {
	return n.kubectl("exec --namespace="+n.name+" "+pod+" -- sh -ec", script)
}

// when polls a shell's condition in a Pod. The function that it returns waits until that holds, and returns when it first did.
func (n namespace) when(pod, condition string) func() time.Time {
	return n.timeOf(pod, "until "+condition+"; do sleep 0.05; done; "+printTime)
}

const printTime = "date --utc +%FT%T.%NZ"

// timeOf starts a script that ends with printTime. The function that it returns waits for that time.
func (n namespace) timeOf(pod, script string) func() time.Time {
	output := make(chan string, 1)
	go func() { output <- n.kubectl("exec --namespace="+n.name+" "+pod+" -- timeout 300 sh -ec", script) }()
	return func() time.Time { return must(time.Parse(time.RFC3339Nano, <-output)) }
}

// desynchronize sleeps, so that what follows is in step with none of the kubelet's or Slurm's one-second cycles.
func desynchronize() { time.Sleep(500*time.Millisecond + rand.N(time.Second)) }

// records reads what inpod printed.
func records[T any](output string) (all []T) {
	for line := range strings.Lines(output) {
		var record T
		check(json.Unmarshal([]byte(line), &record))
		all = append(all, record)
	}
	return all
}

// inParallel calls work for each number below n, from the given number of goroutines.
func inParallel(n, goroutines int, work func(i int)) {
	var next atomic.Int64
	var all sync.WaitGroup
	for range goroutines {
		all.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				work(i)
			}
		})
	}
	all.Wait()
}
