package main

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/probe"
	"github.com/slurmgate/slurmgate/test/bench/record"
)

var lookups, unanswered, open atomic.Int64

// resolver belongs to one gate. Gates that shared one would have their look-ups merged.
type resolver struct{ net.Resolver }

func (r *resolver) LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error) {
	addrs, err := r.Resolver.LookupNetIP(ctx, network, host)
	lookups.Add(1)
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok && !dnsErr.IsNotFound && ctx.Err() == nil {
		unanswered.Add(1)
	}
	return addrs, err
}

// crowd prints its counters each second, and once more when the last gate has opened.
func crowd(number, host string) error {
	gates, err := strconv.Atoi(number)
	if err != nil {
		return err
	}
	var all sync.WaitGroup
	for range gates {
		all.Go(func() {
			prober := probe.Prober{Resolver: &resolver{}, Family: probe.IPv4, Report: func(api.Reason) {}}
			if _, err := prober.WaitForController(context.Background(), []slurm.Endpoint{{Host: host, Port: slurm.ControllerPort}}); err == nil {
				open.Add(1)
			}
		})
	}
	done := make(chan struct{})
	go func() { all.Wait(); close(done) }()
	for tick := time.Tick(time.Second); ; {
		if err := report(); err != nil {
			return err
		}
		select {
		case <-tick:
		case <-done:
			return report()
		}
	}
}

func report() error {
	self, err := procfs.Self()
	if err != nil {
		return err
	}
	snmp, err := self.Snmp()
	if err != nil {
		return err
	}
	return output.Encode(record.Counters{
		Time: time.Now(), Dials: int64(*snmp.ActiveOpens), Queries: int64(*snmp.Udp.OutDatagrams),
		Lookups: lookups.Load(), Unanswered: unanswered.Load(), Open: open.Load(),
	})
}
