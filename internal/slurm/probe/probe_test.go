package probe_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/probe"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/fakectld"
)

// resolver gives every name one address, once it has one.
type resolver struct{ addr atomic.Pointer[netip.Addr] }

func (r *resolver) set(addr string) { r.addr.Store(new(netip.MustParseAddr(addr))) }

func (r *resolver) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	if addr := r.addr.Load(); addr != nil {
		return []netip.Addr{*addr}, nil
	}
	return nil, &net.DNSError{IsNotFound: true}
}

// waiting is a WaitForController in progress. Its log ends with "open: ENDPOINT".
type waiting struct {
	*testing.T
	resolver
	log expect.Buffer
}

func start(t *testing.T, controllers ...slurm.Endpoint) *waiting {
	w := &waiting{T: t}
	prober := probe.Prober{Resolver: w, Report: func(r api.Reason) { fmt.Fprintln(&w.log, r.Message, r.Cause, r.Target) }}
	go func() {
		if serving, err := prober.WaitForController(t.Context(), controllers); err == nil {
			fmt.Fprintln(&w.log, "open:", serving)
		}
	}()
	return w
}

// staysClosed waits until the reason has been reported the given number of times.
func (w *waiting) staysClosed(reason string, times int) {
	w.Helper()
	expect.Eventually(w, "true", func() string {
		log := w.log.String()
		if strings.Contains(log, "open:") {
			w.Fatalf("opened too early:\n%s", log)
		}
		return fmt.Sprint(strings.Count(log, reason) >= times, "\n", log)
	})
}

func (w *waiting) opensFor(controller slurm.Endpoint) {
	w.Helper()
	expect.Eventually(w, "open: "+controller.String(), w.log.String)
}

func TestAStartingControllerIsHeldOnOneConnection(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	controller := fakectld.Start(t, fakectld.Starting(release))
	w := start(t, controller.Endpoint)
	// On a slow machine the first dials may overlap.
	w.staysClosed("listens but is not serving yet", 2)
	dialled := controller.Connections.Load()
	w.staysClosed("listens but is not serving yet", 5)
	if more := controller.Connections.Load() - dialled; more != 0 {
		t.Errorf("made %d more connections", more)
	}
	close(release)
	w.opensFor(controller.Endpoint)
}

func TestOnlyTwoCleanClosesInARowOpen(t *testing.T) {
	t.Parallel()
	var count atomic.Int64
	for reason, behaviour := range map[string]fakectld.Behaviour{
		"drops connections": func(conn *net.TCPConn) {
			if fakectld.Serving(conn); count.Add(1) > 1 {
				fakectld.Resetting(conn)
			}
		},
		"is not slurmctld": func(conn *net.TCPConn) { _, _ = io.WriteString(conn, "SSH-2.0\r\n") },
	} {
		controller := fakectld.Start(t, behaviour)
		w := start(t, controller.Endpoint)
		w.staysClosed(reason, 3)
		controller.Become(fakectld.Serving)
		w.opensFor(controller.Endpoint)
	}
}

func TestANameIsFollowedToItsNewAddress(t *testing.T) {
	t.Parallel()
	controller := fakectld.Start(t, fakectld.Serving)
	// The kernel accepts for a listener that never does, which makes it a silent one.
	stuck, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 3), Port: int(controller.Port)})
	expect.NoError(t, err)
	defer stuck.Close()

	named := slurm.Endpoint{Host: "ctl", Port: controller.Port}
	w := start(t, named)
	w.staysClosed("does not resolve NotResolved "+named.String(), 1)
	w.set("127.0.0.2")
	w.staysClosed("refuses connections Unreachable", 1)
	w.set("127.0.0.3")
	w.staysClosed("slurmdbd NotServing", 1)
	w.set("127.0.0.1")
	w.opensFor(named)
}

func TestBackupsAreLeftAloneWhileThePrimaryServes(t *testing.T) {
	t.Parallel()
	primary, backup := fakectld.Start(t, fakectld.Serving), fakectld.Start(t, fakectld.HTTP("204 No Content"))
	w := start(t, primary.Endpoint, backup.Endpoint)
	expect.Eventually(t, "open:", w.log.String)
	// A stalled machine may make the primary look silent, which rightly wakes the backups.
	if n := backup.Connections.Load(); n != 0 && !strings.Contains(w.log.String(), "not serving yet") {
		t.Errorf("the backup got %d connections", n)
	}
}

func TestABackupWithHTTPIsAskedIfItIsReady(t *testing.T) {
	t.Parallel()
	backup := fakectld.Start(t, fakectld.HTTP("500 Internal Server Error"))
	w := start(t, fakectld.Absent(t), backup.Endpoint)
	w.staysClosed("is a standby", 20)
	backup.Become(fakectld.HTTP("204 No Content"))
	w.opensFor(backup.Endpoint)
}

func TestABackupWithoutHTTPCountsOnceThePrimaryIsGone(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	backup := fakectld.Start(t, func(conn *net.TCPConn) {
		if n, _ := conn.Read(make([]byte, 1024)); n > 0 {
			requests.Add(1)
		}
	})
	start(t, fakectld.Start(t, fakectld.Starting(t.Context().Done())).Endpoint, backup.Endpoint).staysClosed("may not have taken over", 20)
	if n := requests.Load(); n != 1 {
		t.Errorf("the backup was sent HTTP %d times, want once", n)
	}
	start(t, fakectld.Absent(t), backup.Endpoint).opensFor(backup.Endpoint)
}

func TestAStartingPrimaryIsNotGone(t *testing.T) {
	t.Parallel()
	primary, backup := fakectld.Start(t, fakectld.Starting(t.Context().Done())), fakectld.Start(t, fakectld.Serving)
	start(t, primary.Endpoint, backup.Endpoint).staysClosed("may not have taken over", 15)
}
