package fleet

import (
	"cmp"
	"fmt"

	"github.com/slurmgate/slurmgate/internal/pools/cherry"
)

// State is an Instance's.
type State string

// The states.
const (
	Creating State = "creating"
	Running  State = "running"
	Deleting State = "deleting"
	// Failed and OutOfStock last until the autoscaler removes the instance.
	Failed     State = "failed"
	OutOfStock State = "out-of-stock"
)

// Instance is a server, or an order for one.
type Instance struct {
	// ID is its Node's provider ID, or a placeholder until that is known.
	ID    string
	State State
	// Reason says why it has failed.
	Reason string
}

const scheme = "cherryservers://"

func serverID(id cherry.ID) string { return fmt.Sprint(scheme, id) }

func placeholder(orderID string) string { return scheme + "order-" + orderID }

// instance takes a state that it does not know for running, since the autoscaler deletes what has failed.
func (m *member) instance() Instance {
	i := Instance{ID: serverID(m.ID), State: Running}
	switch {
	case m.unwanted || m.gone():
		i.State = Deleting
	case m.Failed():
		i.State, i.Reason = Failed, "Cherry Servers could not deploy the server"
	case m.Deploying():
		i.State = Creating
	}
	return i
}

// order is a request for a server that no list has shown yet.
type order struct {
	Entry
	// failure is Failed or OutOfStock once no server will come of it.
	failure State
	reason  string
}

func (o *order) queued() bool   { return o.Sent.IsZero() && o.failure == "" }
func (o *order) inFlight() bool { return !o.Sent.IsZero() && o.failure == "" }

func (o *order) instance() Instance {
	i := Instance{ID: placeholder(o.ID), State: cmp.Or(o.failure, Creating), Reason: o.reason}
	if o.Server != 0 {
		i.ID = serverID(o.Server)
	}
	return i
}
