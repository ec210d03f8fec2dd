package probe

import (
	"context"
	"encoding/binary"
	"io"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/upgrade"
)

// Release returns that of a slurmctld, or zero if it does not tell. It costs an error in slurmctld's log.
//
// The question is a message of protocol version 0. From 24.11, slurmctld refuses that in its own version, which follows the answer's length.
func Release(ctx context.Context, controller slurm.Endpoint) upgrade.Release {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := dialer.DialContext(ctx, "tcp", controller.String())
	if err != nil {
		return 0
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() }) // That also ends a read.
	var answer [6]byte
	if _, err = conn.Write([]byte{0, 0, 0, 2, 0, 0}); err == nil {
		_, err = io.ReadFull(conn, answer[:])
	}
	if err != nil {
		return 0
	}
	return upgrade.OfProtocol(binary.BigEndian.Uint16(answer[4:]))
}
