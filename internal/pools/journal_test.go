package pools_test

import (
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/fakecherry"
)

func TestTheJournal(t *testing.T) {
	t.Parallel()
	s := apiserver.New(t, apiserver.Options{})
	for name, test := range map[string]func(*rig){
		"the-released-orders-are-read-whole":     testReleasedOrders,
		"a-newer-format-stops-the-start":         testNewerFormat,
		"a-restart-knows-an-unlisted-order":      testRestartWithAnOrder,
		"no-order-is-sent-that-is-not-stored":    testUnstoredOrder,
		"two-processes-keep-to-the-maximum":      testRacingProcesses,
		"a-restart-carries-out-a-deletion":       testRestartWithADeletion,
		"a-restart-does-not-delete-twice":        testRestartAfterADeletion,
		"a-refused-deletion-does-not-come-back":  testRefusedDeletion,
		"a-server-that-changed-pools-is-kept":    testDeletionOfAnotherPool,
		"a-deletion-needs-no-working-api-server": testUnstoredDeletion,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "")
			s.Apply(t, "apiVersion: v1\nkind: Namespace\nmetadata: {name: "+name+"}")
			r.cluster, r.options.Namespace = rest.CopyConfig(s.Config), name
			test(r)
		})
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// beforeWrites calls a hook before each write to the API server. An error from it fails the write.
func (r *rig) beforeWrites(hook func() error) {
	r.cluster.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if request.Method != http.MethodGet {
				if err := hook(); err != nil {
					return nil, err
				}
			}
			return next.RoundTrip(request)
		})
	})
}

// failWrites returns a switch that makes writes to the API server fail.
func (r *rig) failWrites() *atomic.Bool {
	failing := &atomic.Bool{}
	r.beforeWrites(func() error {
		if failing.Load() {
			return errors.New("the API server is unreachable")
		}
		return nil
	})
	return failing
}

func (r *rig) configMaps() typedcorev1.ConfigMapInterface {
	return typedcorev1.NewForConfigOrDie(r.cluster).ConfigMaps(r.options.Namespace)
}

const journalName, journalKey = "slurmgate-pools-orders", "orders.json"

// releasedOrders is in the format of release d63aed7: an order without a reply, one with a server, and one that was withdrawn.
const releasedOrders = `{"version":1,"orders":[` +
	`{"id":"noreply8x2k4m6p9","pool":"gpu","sent":"2026-01-01T10:00:00.123456789Z"},` +
	`{"id":"replied8x2k4m6p9","pool":"gpu","sent":"2026-01-01T10:00:01Z","server":1001},` +
	`{"id":"unwantedx2k4m6p9","pool":"gpu","sent":"2026-01-01T10:00:02Z","unwanted":true}]}`

func (r *rig) journal() string {
	r.Helper()
	stored, err := r.configMaps().Get(r.Context(), journalName, metav1.GetOptions{})
	if err != nil {
		return err.Error()
	}
	return stored.Data[journalKey]
}

func (r *rig) storeJournal(content string) {
	r.Helper()
	_, err := r.configMaps().Create(r.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: journalName}, Data: map[string]string{journalKey: content}}, metav1.CreateOptions{})
	expect.NoError(r, err)
}

func testReleasedOrders(r *rig) {
	r.options.Timing.Fleet.Settle = 200 * 365 * 24 * time.Hour
	r.storeJournal(releasedOrders)
	r.start().shows("2: order CREATING, 1001 CREATING")
	r.idles()
	expect.Equal(r, "the orders, stored again", r.journal(), releasedOrders)

	for _, order := range []string{"replied8x2k4m6p9", "noreply8x2k4m6p9", "unwantedx2k4m6p9"} {
		r.Add(map[string]string{"k8s-cluster": "lab", "k8s-nodepool": "gpu", "slurmgate-order": order})
	}
	r.cloudHas("active active terminating")
	r.shows("2: 1001 RUNNING, 1002 RUNNING, 1003 DELETING")
	expect.Equal(r, "orders", r.requests("POST"), 0)
}

func testNewerFormat(r *rig) {
	r.storeJournal(`{"version":2}`)
	expect.ErrorContains(r, r.run(r.Context()), journalName, "reads version 1, not 2")
}

func testRestartWithAnOrder(r *rig) {
	killed := r.failWrites()
	r.start().hideNewServers()
	r.Next("POST", fakecherry.AcceptThen(fakecherry.Hang))
	expect.NoError(r, r.grow(1))
	r.cloudHas("provisioning")
	killed.Store(true)
	r.stop()
	killed.Store(false)

	r.start().shows("1: order CREATING")
	expect.ErrorContains(r, r.grow(3), "is at 1 of at most 3")
	r.idles()
	r.showServers()
	r.shows("1: 1001 CREATING")
	r.stop()
	r.start().shows("1: 1001 CREATING")
	expect.Equal(r, "orders", r.requests("POST"), 1)
}

func testUnstoredOrder(r *rig) {
	r.failWrites().Store(true)
	expect.NoError(r, r.start().grow(1))
	r.shows("1: order CREATING OrderFailed/99")
	expect.Contains(r, r.instances("gpu")[0].String(), "cannot store the orders")
	expect.Equal(r, "orders", r.requests("POST"), 0)
}

// The first process is held just before it stores an order, while the second fills the pool.
func testRacingProcesses(r *rig) {
	second := &rig{T: r.T, Cloud: r.Cloud, options: r.options, cluster: rest.CopyConfig(r.cluster)}
	var held atomic.Bool
	release := make(chan struct{})
	r.beforeWrites(func() error {
		held.Store(true)
		select {
		case <-release:
		case <-r.Context().Done():
		}
		return nil
	})
	r.hideNewServers()
	second.start()
	expect.NoError(r, r.start().grow(1))
	expect.EventuallyEqual(r, "the first process is about to write", held.Load, true)
	expect.NoError(r, second.grow(3))
	r.cloudHas("provisioning provisioning provisioning")
	close(release)

	expect.Eventually(r, "the pool has its 3 servers", r.log.String)
	r.showServers()
	second.shows("3: 1001 CREATING, 1002 CREATING, 1003 CREATING")
	r.shows("4: 1001 CREATING, 1002 CREATING, 1003 CREATING, order CREATING OrderFailed/99")
	expect.Equal(r, "orders", r.requests("POST"), 3)
}

const (
	emptyJournal    = `{"version":1,"orders":null}`
	pendingDeletion = `{"version":1,"orders":null,"deletions":[{"server":1001,"pool":"gpu"}]}`
)

func testRestartWithADeletion(r *rig) {
	id := providerID(r.Add(tags("lab", "gpu")))
	killed := r.failWrites()
	// Cherry hangs, so only the autoscaler's own call can store the deletion.
	var hanging atomic.Bool
	r.start().Next("GET", func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		hanging.Store(true)
		fakecherry.Hang(w, request, next)
	})
	expect.EventuallyEqual(r, "Cherry hangs", hanging.Load, true)
	expect.NoError(r, r.remove(id))
	expect.EventuallyEqual(r, "the journal", r.journal, pendingDeletion)
	killed.Store(true)
	r.stop()
	killed.Store(false)
	expect.Equal(r, "deletions before the restart", r.requests("DELETE"), 0)

	r.start().shows("0: 1001 DELETING")
	r.cloudHas("terminating")
	expect.EventuallyEqual(r, "the journal", r.journal, emptyJournal)
}

func testRestartAfterADeletion(r *rig) {
	id := providerID(r.Add(tags("lab", "gpu")))
	// Cherry accepts the deletion, and goes on listing the server as active.
	r.start().Next("DELETE", fakecherry.Refuse(http.StatusAccepted, ""))
	expect.NoError(r, r.remove(id))
	expect.Eventually(r, `"deleted":true`, r.journal)
	r.stop()
	r.start().idles()
	r.shows("0: 1001 DELETING")
	expect.Equal(r, "deletions", r.requests("DELETE"), 1)
}

func testRefusedDeletion(r *rig) {
	r.Add(tags("lab", "gpu"))
	r.storeJournal(pendingDeletion)
	r.failWrites().Store(true)
	r.Next("DELETE", fakecherry.Refuse(http.StatusForbidden, "The server is locked"))
	r.start().idles()
	r.shows("1: 1001 RUNNING")
	expect.Equal(r, "deletions", r.requests("DELETE"), 1)
}

func testDeletionOfAnotherPool(r *rig) {
	r.Add(tags("lab", "spare"))
	r.storeJournal(pendingDeletion)
	r.start()
	expect.EventuallyEqual(r, "the journal", r.journal, emptyJournal)
	r.cloudHas("active")
}

func testUnstoredDeletion(r *rig) {
	id := providerID(r.Add(tags("lab", "gpu")))
	r.failWrites().Store(true)
	expect.NoError(r, r.start().remove(id))
	r.cloudHas("terminating")
}
