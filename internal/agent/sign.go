package agent

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/slurmgate/slurmgate/internal/slurm/sack"
)

// SignForCommands lets this container's scontrol and squeue work under auth/slurm while slurmd does not run, and
// with no sackd in the image. Commands never read the key, so the agent answers them on the last socket that they try.
// Without a key, as under munge, it does nothing.
func SignForCommands() error {
	last, err := sack.LocalKeys()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	socket := filepath.Join(sack.AccountingDir, sack.Socket)
	if conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket}); err == nil {
		// manage-node has it, and needs it after the preStop hook has ended.
		return errors.Join(conn.Close(), os.Setenv(sack.SocketVariable, socket))
	}
	listener, err := sack.Listen(socket)
	if err != nil {
		return err
	}
	go sack.Serve(listener, func() sack.Keys {
		// If the Secret is deleted or broken, the daemons go on with their old keys too.
		if keys, err := sack.LocalKeys(); err == nil {
			last = keys
		}
		return last
	})
	return os.Setenv(sack.SocketVariable, socket)
}
