// Package probe waits for Slurm's daemons, without Slurm's protocol or keys.
//
// An open port proves nothing: from 23.11 slurmctld listens long before it
// serves. So the probe connects, sends nothing and closes its writing side. A
// controller in its main loop closes the connection at once; one that is still
// starting stays silent.
package probe

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strings"
	"sync"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Family is the kind of address that names resolve to.
type Family string

// The families, by the names that package net has for them.
const (
	AnyFamily Family = "ip"
	IPv4      Family = "ip4"
	IPv6      Family = "ip6"
)

// Resolver is the part of net.Resolver that a Prober uses.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Prober waits for daemons.
type Prober struct {
	Resolver Resolver
	Family   Family
	// Report is told why the wait goes on. It may be told the same thing twice.
	Report func(api.Reason)
}

// state is what was last seen of an endpoint.
type state int

const (
	unknown state = iota
	// gone means that the name does not resolve or the port does not connect.
	gone
	// listening means that the port connects, and nothing is served on it.
	listening
	// answering is a backup that passes the probe, as a standby does too.
	answering
	// serving ends the wait.
	serving
)

type observation struct {
	state  state
	cause  api.Cause
	detail string
}

// WaitForPort returns the first of endpoints that accepts a connection.
func (p Prober) WaitForPort(ctx context.Context, endpoints ...slurm.Endpoint) (slurm.Endpoint, error) {
	return p.race(ctx, endpoints,
		func(ctx context.Context, _ int, t *target) {
			if conn := t.connect(ctx); conn != nil {
				_ = conn.Close() // Nothing was sent.
				t.observe(observation{state: serving})
			}
		},
		func(statuses []observation, i int) bool { return statuses[i].state == serving })
}

// WaitForController returns the controller that serves. The first is the primary.
//
// A standby passes the probe too. From 25.11 a backup says whether it has taken over. An older one counts once the primary
// is gone: it is active, or is about to be, and Slurm's commands and daemons wait for a takeover by themselves.
func (p Prober) WaitForController(ctx context.Context, controllers []slurm.Endpoint) (slurm.Endpoint, error) {
	primaryFailed := make(chan struct{})
	askBackups := sync.OnceFunc(func() { close(primaryFailed) })
	return p.race(ctx, controllers,
		func(ctx context.Context, i int, t *target) {
			if i == 0 {
				t.watchPrimary(ctx)
				return
			}
			select {
			case <-primaryFailed:
				t.watchBackup(ctx)
			case <-ctx.Done():
			}
		},
		func(statuses []observation, i int) bool {
			primary, this := statuses[0], statuses[i]
			if this.state == serving {
				return true
			}
			askBackups()
			return primary.state == gone && this.state == answering
		})
}

// race runs watch for each endpoint until wins accepts one's new status.
func (p Prober) race(
	ctx context.Context,
	endpoints []slurm.Endpoint,
	watch func(ctx context.Context, i int, t *target),
	wins func(statuses []observation, i int) bool,
) (slurm.Endpoint, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type update struct {
		i int
		observation
	}
	updates := make(chan update)
	for i, endpoint := range endpoints {
		go watch(ctx, i, newTarget(p, endpoint, func(o observation) {
			select {
			case updates <- update{i, o}:
			case <-ctx.Done():
			}
		}))
	}

	statuses := make([]observation, len(endpoints))
	for {
		select {
		case <-ctx.Done():
			return slurm.Endpoint{}, ctx.Err()
		case u := <-updates:
			statuses[u.i] = u.observation
			if wins(statuses, u.i) {
				return endpoints[u.i], nil
			}
			p.Report(describe(endpoints, statuses))
		}
	}
}

// describe tells of every endpoint. The codes are those of the first that has been seen.
func describe(endpoints []slurm.Endpoint, statuses []observation) api.Reason {
	var reason api.Reason
	var parts []string
	for i, s := range statuses {
		if s.state != unknown {
			parts = append(parts, fmt.Sprintf("%s %s", endpoints[i], s.detail))
			reason.Cause, reason.Target = cmp.Or(reason.Cause, s.cause), cmp.Or(reason.Target, endpoints[i].String())
		}
	}
	reason.Message = strings.Join(parts, "; ")
	return reason
}
