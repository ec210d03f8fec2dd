package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/test/sandbox"
)

// method is how a worker waits.
//
// floor blocks on a pipe and is released directly, which leaves only the kubelet's delay. kubecluster is a shell that reads the
// file "ready" every 5 s, and then runs nslookup every 2 s. stackhpc is a shell that tries a TCP connection every 2 s.
type method string

const (
	floor       method = "floor"
	slurmgate   method = "slurmgate"
	kubecluster method = "kubecluster"
	stackhpc    method = "stackhpc"
)

var methods = []method{floor, slurmgate, kubecluster, stackhpc}

// scenario is the last thing that workers wait for.
type scenario struct {
	title string
	// prepare sets the trial's host, and makes all but that last thing.
	prepare func(*trial)
	// trigger makes it true, and returns the time of that; the zero time for never.
	trigger    func(*trial) time.Time
	cachingDNS bool
}

// sharedController serves during all trials.
const sharedController = "shared"

var (
	configTurnsReady = &scenario{
		title: "The ConfigMap turns ready",
		prepare: func(t *trial) {
			t.host = t.fullName(sharedController)
			unready := config(t.id, t.host, "")
			unready.Data["ready"] = "false"
			t.store(unready)
		},
		trigger: func(t *trial) time.Time {
			now := time.Now()
			must(t.core.ConfigMaps(t.name).Update(t.ctx, config(t.id, t.host, ""), metav1.UpdateOptions{}))
			return now
		},
	}
	headlessAppears = &scenario{title: "A headless controller appears", prepare: (*trial).prepareHeadless, trigger: (*trial).createController}
	cachedAppears   = &scenario{title: "The same, with DNS caching", prepare: (*trial).prepareHeadless, trigger: (*trial).createController, cachingDNS: true}
	clusterIPServes = &scenario{
		title:   "A ClusterIP controller serves",
		prepare: func(t *trial) { t.prepareClusterIP("") },
		trigger: func(t *trial) time.Time { t.release("controller"); return t.logged(t.id, servingLine) },
	}
	slurmdbdIsDown = &scenario{
		title:   "The controller waits for slurmdbd",
		prepare: func(t *trial) { t.prepareClusterIP(withoutSlurmdbd) },
		trigger: func(t *trial) time.Time {
			t.release("controller")
			t.logged(t.id, "Connection refused")
			return time.Time{}
		},
	}
)

// trial is one scenario, run once with a worker of each method on each node.
type trial struct {
	namespace
	*scenario
	id      string
	methods []method
	// wait is about how long the workers are kept waiting.
	wait time.Duration

	// host is the controller's name.
	host string
	// workers maps Pods' names to their methods.
	workers                           map[string]method
	created, due, triggered, released time.Time
}

func (t *trial) prepareHeadless() {
	t.host = t.fullName("ctl." + t.id)
	t.store(config(t.id, t.host, ""))
	t.expose(t.id, corev1.ClusterIPNone, controllerPort)
}

// createController returns when the controller both serves and has its address published.
func (t *trial) createController() time.Time {
	events := must(t.box.Client.DiscoveryV1().EndpointSlices(t.name).Watch(t.ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + t.id}))
	defer events.Stop()
	t.create(t.controllerPod(t.id, "exec slurmctld -D"))
	for event := range events.ResultChan() {
		if slice, ok := event.Object.(*discoveryv1.EndpointSlice); ok && len(slice.Endpoints) > 0 && *slice.Endpoints[0].Conditions.Ready {
			break
		}
	}
	return slices.MaxFunc([]time.Time{time.Now(), t.logged(t.id, servingLine)}, time.Time.Compare)
}

func (t *trial) prepareClusterIP(moreConfig string) {
	t.host = t.fullName(t.id)
	t.store(config(t.id, t.host, moreConfig))
	t.expose(t.id, "", controllerPort)
	t.create(t.controllerPod(t.id, t.hold("controller")+"; exec slurmctld -D"))
	t.await(t.id, hasStarted)
}

// hold returns a command that blocks until release.
func (t *trial) hold(what method) string {
	pipe := fmt.Sprint("/", t.id, "-", what)
	check(syscall.Mkfifo(t.shared()+pipe, 0o644))
	return "cat /bench" + pipe
}

func (t *trial) release(what method) {
	check(must(os.OpenFile(fmt.Sprint(t.shared(), "/", t.id, "-", what), os.O_WRONLY, 0)).Close())
}

// setUp returns once every worker is in its init container, or past it.
func (t *trial) setUp() {
	t.prepare(t)
	scripts := map[method]string{
		floor:       t.hold(floor),
		kubecluster: `until [ "$(cat /etc/slurm/ready)" = true ]; do sleep 5; done; until nslookup ` + t.host + `; do sleep 2; done`,
		stackhpc:    fmt.Sprintf("until nc -w 2 %s %d -e true; do sleep 2; done", t.host, controllerPort),
	}
	t.workers, t.created = map[string]method{}, time.Now()
	for _, w := range t.methods {
		for _, node := range sandbox.Nodes {
			pod := t.newPod(fmt.Sprint(t.id, "-", w, "-", node), sandbox.BusyboxImage, "echo started")
			pod.Spec.NodeName, t.workers[pod.Name] = node, w
			if w == slurmgate {
				pod.Annotations = map[string]string{"slurm.role": "worker", "slurm.config": t.id}
			} else {
				pod.Spec.InitContainers = t.newPod("", sandbox.BusyboxImage, scripts[w]).Spec.Containers
				pod.Spec.InitContainers[0].Name = "wait"
				mountConfig(pod, &pod.Spec.InitContainers[0], t.id)
			}
			if t.cachingDNS {
				pod.Spec.DNSPolicy, pod.Spec.DNSConfig = corev1.DNSNone, &corev1.PodDNSConfig{Nameservers: []string{sandbox.CachingDNS}}
			}
			t.create(pod)
		}
	}
	for name := range t.workers {
		t.await(name, isWaiting)
	}
	t.due = time.Now().Add(t.wait)
}

// triggerEvent returns once the quick methods have started, so that the next trial does not slow them.
func (t *trial) triggerEvent() {
	t.triggered = t.trigger(t)
	if t.triggered.IsZero() {
		return
	}
	t.released = time.Now()
	t.release(floor)
	for name, w := range t.workers {
		if w == floor || w == slurmgate && !t.cachingDNS {
			t.await(name, hasStarted)
		}
	}
}

// start is the result for one worker.
type start struct {
	method method
	early  bool
	// seconds is from the event to the main container's first line. It is zero for one that is early or never starts.
	seconds float64
}

// outcome waits for the workers.
func (t *trial) outcome() (starts []start) {
	if t.triggered.IsZero() {
		time.Sleep(10 * time.Second)
	}
	for name, w := range t.workers {
		s, from := start{method: w}, t.triggered
		if w == floor {
			from = t.released
		}
		if t.triggered.IsZero() {
			s.early = hasStarted(must(t.pods.Get(t.ctx, name, metav1.GetOptions{})))
		} else if took := t.logged(name, "started").Sub(from); took > 0 {
			s.seconds = took.Seconds()
		} else {
			s.early = true
		}
		starts = append(starts, s)
	}
	return starts
}

func (t *trial) tearDown() {
	names := slices.Collect(maps.Keys(t.workers))
	if t.scenario != configTurnsReady {
		names = append(names, t.id)
		check(t.core.Services(t.name).Delete(t.ctx, t.id, metav1.DeleteOptions{}))
	}
	t.remove(names...)
}
