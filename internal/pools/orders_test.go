package pools_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/internal/pools"
	pb "github.com/slurmgate/slurmgate/internal/pools/externalgrpc"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/fakecherry"
)

func TestAServerFromOrderToDeletion(t *testing.T) {
	r := newRig(t, "gpu=A100\nspot=yes\nssh-key-ids=7\nssh-key-ids=8\nos-partition-size=200\nlabels=team=ml\ntaints=gpu=yes:noschedule").start()
	r.shows("0: ")
	expect.NoError(t, r.grow(1))
	r.shows("1: 1001 CREATING")
	r.each(func(server *fakecherry.Server) {
		o := server.Order
		expect.Equal(t, "the order", fmt.Sprint(o.Image, " ", o.SSHKeys, o.Spot, o.PartitionGB, " ", o.Tags["k8s-cluster"], " ", o.Tags["k8s-nodepool"]), fakecherry.Image+" [7 8] true 200 lab gpu")
		expect.Equal(t, o.Hostname+" follows the default pattern", regexp.MustCompile(`^k8s-lab-gpu-\w{8}$`).MatchString(o.Hostname), true)
		expect.Contains(t, string(o.UserData), "join abc123."+tokenSecret+" api.invalid:6443 cherryservers.com/gpu=a100,pool=gpu,team=ml "+
			"startup-taint.cluster-autoscaler.kubernetes.io/slurmgate:NoSchedule,gpu=yes:NoSchedule\n")
		server.State = "active"
	})
	r.shows("1: 1001 RUNNING")
	for range 2 {
		expect.NoError(t, r.remove(providerID(1001)))
		r.shows("0: 1001 DELETING")
		r.cloudHas("terminating")
	}
	r.idles()
	expect.Equal(t, "orders and deletions", fmt.Sprint(r.requests("POST"), r.requests("DELETE")), "1 1")
	r.With(func(s *fakecherry.State) { s.Servers = nil })
	r.shows("0: ")
}

func TestTheAutoscalerIsAnsweredWhileCherryHangs(t *testing.T) {
	r := newRig(t, "")
	r.Add(tags("lab", "gpu"))
	r.start().Next("POST", fakecherry.Hang)
	expect.NoError(t, r.grow(1))
	expect.Eventually(t, "1", func() string { return fmt.Sprint(r.requests("POST")) })
	expect.NoError(t, errors.Join(r.grow(1), r.remove(providerID(1001))))
	r.shows("2: 1001 DELETING, order CREATING, order CREATING")

	// The second order is still queued, and the first may have been taken.
	for _, want := range []string{"<nil>", "0 orders that can be taken back"} {
		_, err := r.client.NodeGroupDecreaseTargetSize(t.Context(), &pb.Resize{Id: "gpu", Delta: -1})
		expect.Contains(t, fmt.Sprint(err), want)
	}
	r.shows("1: 1001 DELETING, order CREATING")
}

func TestAnOrderWhoseReplyIsLostIsNotSentAgain(t *testing.T) {
	for name, failure := range map[string]fakecherry.Failure{
		"a time-out": fakecherry.Hang, "a cut": fakecherry.Cut, "502": fakecherry.Refuse(502, ""), "408": fakecherry.Refuse(408, ""), "429": fakecherry.Refuse(429, ""),
		"a reply without a server": fakecherry.Refuse(200, ""),
		"a redirect": func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			http.Redirect(w, r, r.URL.Path, http.StatusTemporaryRedirect)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "")
			r.options.Timing.API.Timeout = 5 * time.Second
			r.start().hideNewServers()
			r.Next("POST", fakecherry.AcceptThen(failure))
			expect.NoError(t, r.grow(1))
			expect.Eventually(t, "is not sent again", r.log.String)
			r.idles()
			r.shows("1: order CREATING")
			r.showServers()
			r.shows("1: 1001 CREATING")
			r.idles()
			expect.Equal(t, "orders", r.requests("POST"), 1)
		})
	}
}

func TestAnOrderThatWasNeverTakenFailsInTheEnd(t *testing.T) {
	r := newRig(t, "")
	r.options.Timing.Fleet.Settle = time.Millisecond
	r.start().Next("POST", fakecherry.Refuse(503, ""))
	expect.NoError(t, r.grow(1))
	r.shows("1: order CREATING OrderFailed/99")
	r.idles()
	expect.Equal(t, "orders", r.requests("POST"), 1)
}

func TestAWithdrawnOrdersServerIsDeletedWhenItComes(t *testing.T) {
	r := newRig(t, "").start()
	r.hideNewServers()
	r.Next("POST", fakecherry.AcceptThen(fakecherry.Cut))
	expect.NoError(t, r.grow(1))
	r.cloudHas("provisioning")
	expect.NoError(t, r.remove(r.instances("gpu")[0].GetId()))
	r.shows("0: ")

	// Meanwhile it keeps its place under the maximum.
	expect.NoError(t, r.grow(3))
	r.shows("3: 1002 CREATING, 1003 CREATING, order CREATING OrderFailed/99")
	r.showServers()
	r.cloudHas("terminating provisioning provisioning")
}

func TestTheMaximumHolds(t *testing.T) {
	r := newRig(t, "").start()
	var all sync.WaitGroup
	var granted atomic.Int64
	for range 20 {
		all.Go(func() {
			if r.grow(1) == nil {
				granted.Add(1)
			}
		})
	}
	all.Wait()
	expect.Equal(t, "granted", granted.Load(), 3)
	const full = "3: 1001 CREATING, 1002 CREATING, 1003 CREATING"
	r.shows(full)
	for _, by := range []int32{1, 0, -1, 1<<31 - 1} {
		expect.ErrorContains(t, r.grow(by), "cannot grow")
	}

	// A server that the list skips is still there.
	r.each(func(server *fakecherry.Server) { server.Unlisted = server.ID == 1002 })
	r.idles()
	r.shows(full)
	r.cloudHas("provisioning provisioning provisioning")
}

func TestAServerThatComesWithoutTagsStillCountsAgainstTheMaximum(t *testing.T) {
	r := newRig(t, "")
	r.options.Timing.Fleet.Settle = time.Millisecond
	r.With(func(s *fakecherry.State) { s.Born = func(server *fakecherry.Server) { server.Tags = nil } })
	expect.NoError(t, r.start().grow(3))
	r.shows("3: 1001 CREATING, 1002 CREATING, 1003 CREATING")
	r.idles()
	expect.NoError(t, errors.Join(r.remove(providerID(1001)), r.grow(1)))
	r.shows("3: 1002 CREATING, 1003 CREATING, order CREATING OrderFailed/99")
	r.cloudHas("provisioning provisioning provisioning")
}

func TestFailuresReachTheAutoscalerWhichClearsThem(t *testing.T) {
	for name, c := range map[string]struct {
		more    string
		prepare func(*rig)
		want    string
		orders  int
	}{
		"no stock":       {"", func(r *rig) { r.With(func(s *fakecherry.State) { s.Stock = 0 }) }, "order CREATING OutOfStock/1", 0},
		"no spot stock":  {"spot=true", func(r *rig) { r.With(func(s *fakecherry.State) { s.Spot = 0 }) }, "order CREATING OutOfStock/1", 0},
		"sold meanwhile": {"", func(r *rig) { r.Next("POST", fakecherry.Refuse(400, "Out of Stock")) }, "order CREATING OutOfStock/1", 1},
		"no money":       {"", func(r *rig) { r.Next("POST", fakecherry.Refuse(403, "Insufficient balance")) }, "order CREATING OrderFailed/99", 1},
		"a failed deployment": {"", func(r *rig) {
			r.With(func(s *fakecherry.State) {
				s.Born = func(server *fakecherry.Server) { server.Status = "failed deployment" }
			})
		}, "1001 CREATING OrderFailed/99", 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.more).start()
			c.prepare(r)
			expect.NoError(t, r.grow(1))
			r.shows("1: " + c.want)
			r.idles()
			expect.Equal(t, "orders", r.requests("POST"), c.orders)

			// The autoscaler makes up a node, which has nothing but the instance's id.
			id := r.instances("gpu")[0].GetId()
			expect.Equal(t, "its pool", r.poolOf(&pb.Node{ProviderId: id, Name: id}), "gpu")
			expect.NoError(t, errors.Join(r.remove(id), r.grow(3)))
		})
	}
}

func TestThrottledAndFailedReadsAreTriedAgain(t *testing.T) {
	r := newRig(t, "")
	// Only the start and the order make it list.
	r.options.Timing.Fleet.Idle, r.options.Timing.Fleet.Busy = time.Hour, time.Hour
	r.Next("GET", fakecherry.Refuse(500, ""), fakecherry.Cut, fakecherry.Refuse(429, ""), fakecherry.Refuse(504, ""))
	var throttled atomic.Pointer[time.Time]
	r.start().Next("GET", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		throttled.Store(new(time.Now()))
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	}, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		expect.Equal(t, "it waited as it was told", time.Since(*throttled.Load()) >= time.Second, true)
		next.ServeHTTP(w, request)
	})
	expect.NoError(t, r.grow(1))
	r.shows("1: 1001 CREATING")
	r.cloudHas("provisioning")
}

func TestItKeepsToFourRequestsASecondAndAnswersFromItsList(t *testing.T) {
	r := newRig(t, "")
	r.options.Timing = pools.DefaultTiming
	r.options.Timing.Fleet.Idle, r.options.Timing.Fleet.Busy = time.Hour, time.Hour
	r.With(func(s *fakecherry.State) { s.RateLimit = 4 })
	for range 10 {
		r.Add(tags("lab", "spare"))
	}
	r.start()
	before := r.requests("GET")
	for range 100 {
		_, err := r.client.Refresh(t.Context(), &pb.Empty{})
		expect.NoError(t, err)
		expect.Equal(t, "servers, on four pages", len(r.instances("spare")), 10)
	}
	expect.Equal(t, "requests", r.requests("GET"), before)
	expect.NoError(t, r.grow(3))
	r.shows("3: 1011 CREATING, 1012 CREATING, 1013 CREATING")
	r.With(func(s *fakecherry.State) { expect.Equal(t, "throttled requests", s.Throttled, 0) })
}

// The rig looks for secrets in every instance and in the log.
func TestNoSecretComesBackInAMessage(t *testing.T) {
	r := newRig(t, "").start()
	quoting := func(pick func(order fakecherry.Order) string) fakecherry.Failure {
		return func(w http.ResponseWriter, request *http.Request, next http.Handler) {
			var order fakecherry.Order
			expect.Equal(t, "the error of decoding the order", json.NewDecoder(request.Body).Decode(&order), nil)
			fakecherry.Refuse(400, "We cannot take "+pick(order))(w, request, next)
		}
	}
	for _, failure := range []fakecherry.Failure{
		quoting(func(o fakecherry.Order) string { return string(o.UserData) }),
		quoting(func(o fakecherry.Order) string { return base64.StdEncoding.EncodeToString(o.UserData)[:30] }),
		quoting(func(fakecherry.Order) string { return tokenSecret + " " + fakecherry.Token + " " + typedSecret }),
		quoting(func(fakecherry.Order) string { return `{"Password": "` + fakecherry.Password + `"}` }),
	} {
		r.Next("POST", failure)
		expect.NoError(t, r.grow(1))
		r.shows("1: order CREATING OrderFailed/99")
		failed := r.instances("gpu")[0]
		expect.Contains(t, failed.GetStatus().GetFault().GetMessage(), "We cannot take", "[redacted]")
		expect.NoError(t, r.remove(failed.GetId()))
	}
	r.stop()
	r.options.Config.Token += "-revoked"
	err := r.run(t.Context())
	expect.ErrorContains(t, err, "401 Unauthorized")
	r.holdsNoSecret(err.Error())
}
