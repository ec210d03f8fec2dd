package sack

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// The directories in which commands look for Socket, in this order.
const (
	// Dir is that of slurmd and sackd.
	Dir           = "/run/slurm"
	ControllerDir = "/run/slurmctld"
	AccountingDir = "/run/slurmdbd"

	Socket = "sack.socket"
	// SocketVariable names the only socket to ask, from Slurm 25.05.
	SocketVariable = "SLURM_SACK_SOCKET"
)

// The requests, and the limits on one.
const (
	createRequest = 64001
	verifyRequest = 64002

	maxRequest     = 1 << 20
	requestTimeout = 10 * time.Second
)

// Listen makes a socket that only this process's user can connect to.
func Listen(path string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil { //nolint:gosec // As Slurm makes it.
		return nil, err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// A chmod afterwards would leave a moment in which anybody may connect.
	defer syscall.Umask(syscall.Umask(0o077))
	return net.ListenUnix("unix", &net.UnixAddr{Name: path})
}

// Serve signs as this process's user, until the listener is closed. It asks for the keys each time, to follow a rotation.
func Serve(listener net.Listener, keys func() Keys) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		// A command whose request fails says so itself.
		_ = conn.SetDeadline(time.Now().Add(requestTimeout))
		_, _ = conn.Write(answer(conn, keys(), time.Now()))
		_ = conn.Close()
	}
}

// answer returns nothing for a request that it cannot read. The format is that of src/common/sack_api.c, from 23.11 to 26.05.
func answer(request io.Reader, keys Keys, now time.Time) []byte {
	// The protocol's version, the length of all that follows the version, and the kind of request.
	var head [10]byte
	if _, err := io.ReadFull(request, head[:]); err != nil {
		return nil
	}
	order := binary.BigEndian
	version, length, kind := order.Uint16(head[:]), order.Uint32(head[2:]), order.Uint32(head[6:])
	if length < 16 || length > maxRequest {
		return nil
	}
	body := make([]byte, length-8)
	if _, err := io.ReadFull(request, body); err != nil {
		return nil
	}
	switch kind {
	case createRequest:
		// The reader, the payload's length, and the payload.
		token, err := keys[0].sign(version, order.Uint32(body), body[8:], now)
		if err != nil {
			return nil
		}
		token += "\x00"
		return append(order.AppendUint32(nil, uint32(len(token))), token...) //nolint:gosec // maxRequest bounds it.
	case verifyRequest:
		// The token's length, and the token.
		if keys.verify(strings.TrimSuffix(string(body[4:]), "\x00"), now) {
			return order.AppendUint32(nil, 0)
		}
		return order.AppendUint32(nil, math.MaxUint32)
	}
	return nil
}
