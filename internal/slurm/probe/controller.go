package probe

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
)

const (
	// closeTimeout is how long a controller may take to close before it is called silent.
	closeTimeout = 500 * time.Millisecond
	// maxHold renews a silent connection, in case something between the ends forgot it.
	maxHold = 5 * time.Minute
)

func (t *target) watchPrimary(ctx context.Context) {
	for !t.passesTwice(ctx) {
		if !sleep(ctx, t.pause()) {
			return
		}
	}
	t.observe(observation{state: serving})
}

func (t *target) watchBackup(ctx context.Context) {
	// A controller without HTTP logs an error for each request, so it is asked once.
	lacksHTTP := false
	for {
		if t.passesTwice(ctx) {
			answer := noHTTP
			if !lacksHTTP {
				answer = t.askReady(ctx)
			}
			lacksHTTP = answer == noHTTP
			t.observe(answer)
		}
		if !sleep(ctx, slowPause) {
			return
		}
	}
}

// passesTwice probes twice, because a controller that is killed closes too, but only once.
func (t *target) passesTwice(ctx context.Context) bool {
	conn := t.connect(ctx)
	asked := time.Now()
	if conn == nil || !t.closes(ctx, conn) || !sleep(ctx, betweenProbes(time.Since(asked))) {
		return false
	}
	conn = t.connect(ctx)
	return conn != nil && t.closes(ctx, conn)
}

// closes half-closes conn and reports whether the peer closes in return. It
// holds a silent connection, since dialling again would fill the peer's backlog.
func (t *target) closes(ctx context.Context, conn *net.TCPConn) bool {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	err := conn.CloseWrite()
	for start := time.Now(); err == nil; {
		_ = conn.SetReadDeadline(time.Now().Add(closeTimeout)) // On a closed connection Read fails too.
		switch _, err = conn.Read(make([]byte, 1)); {
		case err == nil:
			t.observe(observation{listening, api.BadReply, "is not slurmctld: it sends data unasked"})
			return false
		case errors.Is(err, io.EOF):
			return true
		case errors.Is(err, os.ErrDeadlineExceeded):
			t.observe(observation{listening, api.NotServing, "listens but is not serving yet; it is starting, or waiting for slurmdbd"})
			if time.Since(start) > maxHold || t.movedFrom(ctx, conn) {
				return false
			}
			err = nil
		}
	}
	t.observe(observation{listening, api.BadReply, "drops connections"})
	return false
}

// movedFrom reports whether the name now stands for other hosts than conn's peer.
func (t *target) movedFrom(ctx context.Context, conn *net.TCPConn) bool {
	peer, ok := conn.RemoteAddr().(*net.TCPAddr)
	return ok && t.resolve(ctx) == nil && !slices.Contains(t.addrs, peer.AddrPort().Addr().Unmap())
}

// What a backup can say to GET /readyz.
var (
	ready   = observation{state: serving}
	standby = observation{listening, api.Standby, "is a standby"}
	noReply = observation{listening, api.Standby, "does not say whether it has taken over"}
	noHTTP  = observation{answering, api.Standby, "is a backup that may not have taken over yet"}
)

// askReady reads only the start of the reply, which from an older controller is not HTTP.
func (t *target) askReady(ctx context.Context) observation {
	conn := t.connect(ctx)
	if conn == nil {
		return noReply
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(dialTimeout)) // On a closed connection Read fails too.
	// If the write fails, so does the read.
	_, _ = io.WriteString(conn, "GET /readyz HTTP/1.1\r\nHost: "+t.endpoint.String()+"\r\nConnection: close\r\n\r\n")
	start := make([]byte, len("HTTP/1.1 2"))
	_, err := io.ReadFull(conn, start)
	switch reply := string(start); {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return noReply
	case strings.HasPrefix(reply, "HTTP/") && strings.HasSuffix(reply, " 2"):
		return ready
	case strings.HasPrefix(reply, "HTTP/") && strings.HasSuffix(reply, " 5"):
		return standby
	}
	return noHTTP
}
