package probe

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

const (
	// addressTTL is how long a resolved name is trusted. A re-created Pod has a new address.
	addressTTL  = 2 * time.Second
	dialTimeout = 3 * time.Second
)

// Keep-alives notice a peer that vanished while a connection was being held.
var dialer = net.Dialer{
	Timeout:         dialTimeout,
	KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: time.Second, Count: 3},
}

// target is one endpoint under watch, by one goroutine.
type target struct {
	prober   Prober
	endpoint slurm.Endpoint
	observe  func(observation)
	pace

	addrs    []netip.Addr
	resolved time.Time
}

func newTarget(p Prober, endpoint slurm.Endpoint, observe func(observation)) *target {
	return &target{prober: p, endpoint: endpoint, observe: observe, pace: pace{started: time.Now()}}
}

// sleep reports whether it slept all the way.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// resolve renews t.addrs if they are old.
func (t *target) resolve(ctx context.Context) error {
	if time.Since(t.resolved) < addressTTL {
		return nil
	}
	if literal, err := netip.ParseAddr(t.endpoint.Host); err == nil {
		t.addrs = []netip.Addr{literal}
		return nil
	}
	asked := time.Now()
	addrs, err := t.prober.Resolver.LookupNetIP(ctx, string(t.prober.Family), t.endpoint.Host)
	t.lookup, t.nameless = time.Since(asked), err != nil
	if err != nil {
		return err
	}
	for i := range addrs {
		addrs[i] = addrs[i].Unmap()
	}
	t.addrs, t.resolved = addrs, time.Now()
	return nil
}

type dialResult struct {
	conn    *net.TCPConn
	err     error
	started time.Time
}

// connect returns a connection, or nil once ctx ends. Dials overlap, because one
// to a Service without endpoints may hang while the next would get through.
func (t *target) connect(ctx context.Context) *net.TCPConn {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan dialResult)
	next := time.NewTimer(0)
	defer next.Stop()
	var newest time.Time
	for turn := 0; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-next.C:
			if err := t.resolve(ctx); err != nil {
				newest = time.Now()
				t.observe(observation{gone, api.NotResolved, t.describeLookup(err)})
			} else {
				go dial(ctx, netip.AddrPortFrom(t.addrs[turn%len(t.addrs)], t.endpoint.Port), results)
				turn++
			}
			next.Reset(t.pause())
		case result := <-results:
			if result.err == nil {
				return result.conn
			}
			// Ignore a dial that is older than the last one reported.
			if result.started.After(newest) {
				newest = result.started
				t.observe(observation{gone, api.Unreachable, describeDial(result.err)})
			}
		}
	}
}

func dial(ctx context.Context, addr netip.AddrPort, results chan<- dialResult) {
	result := dialResult{started: time.Now()}
	result.conn, result.err = dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, addr)
	select {
	case results <- result:
	case <-ctx.Done():
		if result.err == nil {
			_ = result.conn.Close() // Nothing was sent.
		}
	}
}

// describeLookup and describeDial leave out what differs between attempts,
// such as source ports, so that one cause makes one line in the log.
func (t *target) describeLookup(err error) string {
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok && !dnsErr.IsNotFound {
		return "does not resolve: the DNS server fails or does not answer"
	}
	if t.prober.Family == IPv6 {
		return "does not resolve to an IPv6 address"
	}
	return "does not resolve"
}

func describeDial(err error) string {
	errno, ok := errors.AsType[syscall.Errno](err)
	switch {
	case errno == syscall.ECONNREFUSED:
		return "refuses connections"
	case ok && errno != syscall.ETIMEDOUT:
		return "cannot be reached: " + errno.Error()
	}
	return "does not answer connection attempts"
}
