// Package fakectld is a loopback listener that treats connections as slurmctld
// does in its various states. It lets unit tests reach states, and releases,
// that the end-to-end tests cannot produce on demand.
package fakectld

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Behaviour handles one connection, which is closed afterwards.
type Behaviour func(conn *net.TCPConn)

// Serving closes without a word, as a controller before 25.11 does, standby or not.
func Serving(conn *net.TCPConn) { _, _ = conn.Read(make([]byte, 1024)) }

// Resetting is a controller that dies with the connection still in its backlog.
func Resetting(conn *net.TCPConn) { _ = conn.SetLinger(0) }

// Starting stays silent until release is closed, and serves from then on.
func Starting(release <-chan struct{}) Behaviour {
	return func(conn *net.TCPConn) {
		<-release
		Serving(conn)
	}
}

// HTTP is a controller from 25.11 on that answers any request with status.
func HTTP(status string) Behaviour {
	return func(conn *net.TCPConn) {
		if n, _ := conn.Read(make([]byte, 1024)); n > 0 {
			_, _ = io.WriteString(conn, "HTTP/1.1 "+status+"\r\n\r\n")
		}
	}
}

// Controller is a running fake.
type Controller struct {
	slurm.Endpoint
	// Connections counts those accepted.
	Connections atomic.Int64

	mu        sync.Mutex
	behaviour Behaviour
}

// Start listens on a free port until the test ends.
func Start(t *testing.T, behaviour Behaviour) *Controller {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	c := &Controller{behaviour: behaviour}
	if c.Endpoint, err = slurm.ParseEndpoint(listener.Addr().String()); err != nil {
		t.Fatal(err)
	}
	go func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			c.Connections.Add(1)
			c.mu.Lock()
			handle := c.behaviour
			c.mu.Unlock()
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return c
}

// Become changes how later connections are treated.
func (c *Controller) Become(behaviour Behaviour) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.behaviour = behaviour
}

// Absent returns an endpoint that refuses connections: the port of a listener
// that this test holds, on a loopback address where it does not listen.
func Absent(t *testing.T) slurm.Endpoint {
	t.Helper()
	return slurm.Endpoint{Host: "127.0.0.2", Port: Start(t, Serving).Port}
}
