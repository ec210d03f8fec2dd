// Package database runs in front of slurmdbd, and keeps a release from starting on a database that it would destroy.
//
// slurmdbd refuses some downgrades by itself. It does not refuse that from 26.05 to 24.11, and drops the columns that it does
// not know. Nor does it store its release, so the guard keeps that in a table of its own.
package database

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"net"
	"os"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/upgrade"
)

// Guard is for one slurmdbd.
type Guard struct {
	// Config is the path of slurmdbd.conf.
	Config  string
	Release upgrade.Release
	// Force is slurm.upgrade: force.
	Force bool
	// Patient is set if the container's command is slurmdbd itself. A script may have yet to start the database.
	Patient bool
	Log     *progress.Log
}

// Wait returns once slurmdbd may start, or ctx has ended. What keeps the guard from looking does not stop a slurmdbd that may well work.
func (g Guard) Wait(ctx context.Context) error {
	for waited := false; ctx.Err() == nil; progress.Pause(ctx, time.Second) {
		objection, err := g.claim(ctx)
		dial, unreachable := errors.AsType[*net.OpError](err)
		switch {
		case objection != nil:
			g.Log.Waiting(api.Upgrade, api.Reason{Cause: api.Incompatible, Message: objection.Error()})
		case unreachable && dial.Net == "tcp" && g.Patient && !g.Force:
			g.Log.Waiting(api.Upgrade, api.Reason{Cause: api.Unreachable, Message: "the database does not answer (" + dial.Err.Error() + "); start it, or correct StorageHost"})
		default:
			if err != nil {
				g.Log.Print("warning: nothing guards an upgrade: ", err)
			}
			if waited {
				g.Log.Print(api.UpgradeAllowed)
			}
			return nil
		}
		waited = true
	}
	return ctx.Err()
}

// claim notes this release in the database, unless it must not start there. That comes first, because slurmdbd converts as it starts.
func (g Guard) claim(ctx context.Context) (objection, err error) {
	config, name, err := readConfig(g.Config)
	if err != nil {
		return nil, err
	}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	schema := "`" + strings.ReplaceAll(name, "`", "``") + "`"
	for _, statement := range []string{"CREATE DATABASE IF NOT EXISTS " + schema, "CREATE TABLE IF NOT EXISTS " + schema + ".slurmgate_release (id INT PRIMARY KEY, version VARCHAR(16))"} {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return nil, err
		}
	}
	var noted sql.NullString
	if err := db.QueryRowContext(ctx, "SELECT MAX(version) FROM "+schema+".slurmgate_release").Scan(&noted); err != nil {
		return nil, err
	}
	// A database from before the guard is at least as new as its controllers. A new one has no such table.
	var protocol sql.Null[uint16]
	_ = db.QueryRowContext(ctx, "SELECT MAX(rpc_version) FROM "+schema+".cluster_table WHERE deleted = 0").Scan(&protocol)
	if objection := upgrade.Check(g.Release, max(upgrade.In(noted.String), upgrade.OfProtocol(protocol.V)), "slurmdbd's database"); objection != nil && !g.Force {
		return objection, nil
	}
	_, err = db.ExecContext(ctx, "REPLACE INTO "+schema+".slurmgate_release VALUES (1, ?)", g.Release.String()) //nolint:gosec // The name is quoted.
	return nil, err
}

// sockets are where Debian, Red Hat and MySQL's own builds have the server's socket.
var sockets = []string{"/run/mysqld/mysqld.sock", "/var/lib/mysql/mysql.sock", "/tmp/mysql.sock"}

// readConfig returns how slurmdbd reaches its database, and the database's name.
func readConfig(path string) (config *mysql.Config, name string, err error) {
	statements, problems := conf.Statements(path, conf.OpenFile)
	if len(problems) > 0 {
		return nil, "", errors.New(problems[0].String())
	}
	values := map[string]string{}
	for _, s := range statements {
		for i, key := range s.Keys {
			values[strings.ToLower(key)] = s.Values[i]
		}
	}
	if strings.Contains(strings.ToUpper(values["storageparameters"]), "SSL_") {
		return nil, "", errors.New("the guard does not use the certificates in StorageParameters")
	}
	config = mysql.NewConfig()
	config.User, config.Passwd, config.Timeout, config.Logger = cmp.Or(values["storageuser"], "root"), values["storagepass"], 5*time.Second, &mysql.NopLogger{}
	if host := cmp.Or(values["storagehost"], "localhost"); host != "localhost" {
		// As for slurmdbd without certificates, the server is not verified.
		config.Net, config.Addr, config.TLSConfig = "tcp", net.JoinHostPort(host, cmp.Or(values["storageport"], "3306")), "preferred"
	} else {
		config.Net = "unix"
		for _, config.Addr = range sockets {
			if _, err := os.Stat(config.Addr); err == nil {
				break
			}
		}
	}
	return config, cmp.Or(values["storageloc"], "slurm_acct_db"), nil
}
