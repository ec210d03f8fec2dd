package workers

import (
	"net"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestACallBringsAPassBeforeItsTime(t *testing.T) {
	t.Parallel()
	g := newRig(t, newServer(t), 1, "")
	g.interval = 24 * time.Hour
	g.start()
	g.waitFor("idle")
	g.admin("NodeName=w-0", "State=DRAIN", "Reason=fan")
	conn, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Name: g.socket()})
	expect.NoError(t, err)
	defer conn.Close()
	_, err = conn.Write([]byte{0})
	expect.NoError(t, err)
	g.waitFor("drained")
}
