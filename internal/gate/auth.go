package gate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/sack"
)

// readAuthKey checks the key of auth/slurm in a Secret's volume, and that slurm.conf has a use for it.
func (s *snapshot) readAuthKey(o options) api.Reason {
	if c := s.config; c != nil && c.Complete && (!isSlurmPlugin(c.AuthType) || !isSlurmPlugin(c.CredType)) {
		return api.Reason{Cause: api.Invalid, Target: o.Mounts.toSlurm(o.Config), Message: "slurm.auth-secret needs AuthType=auth/slurm and CredType=cred/slurm " +
			"in slurm.conf, and Slurm 23.11 or later; for munge, use slurm.munge-secret"}
	}
	s.note(o.AuthSecret)
	names, err := volumeKeys(o.AuthSecret)
	name := sack.JWKSFile
	if !slices.Contains(names, name) {
		name = sack.KeyFile
	}
	switch {
	case err != nil:
		return unreadable(err)
	case len(names) == 0:
		return api.Reason{Cause: api.Missing, Message: "its Secret does not exist, or is empty"}
	case !slices.Contains(names, name):
		return api.Reason{Cause: api.Invalid, Message: fmt.Sprintf("its Secret has %.200s; name the key %s or %s", strings.Join(names, ", "), sack.JWKSFile, sack.KeyFile)}
	}
	path := filepath.Join(o.AuthSecret, name)
	content, err := s.head(path, maxSecret)
	if errors.Is(err, fs.ErrPermission) {
		return api.Reason{Cause: api.Unreadable, Message: fmt.Sprintf("the user %d may not read %s; set the Pod's securityContext.fsGroup", os.Getuid(), name)}
	} else if err != nil {
		return unreadable(err)
	}
	if _, err := sack.ParseKeys(name, content); err != nil {
		return api.Reason{Cause: api.Invalid, Message: fmt.Sprintf("%s in its Secret: %v", name, err)}
	}
	if info := s.files[path]; o.Role == slurm.Controller && s.config != nil && info != nil && info.Mode()&0o040 == 0 &&
		!slices.Contains([]string{"", "root", "0"}, s.config.SlurmUser) {
		return api.Reason{Cause: api.Unreadable, Message: fmt.Sprintf("only root may read %s, so slurmctld would end at its first reconfigure, as SlurmUser=%.40s; "+
			"set the Pod's securityContext.fsGroup to that user's group", name, s.config.SlurmUser)}
	}
	return ready
}

// isSlurmPlugin takes auth/slurm, cred/slurm, and their short form.
func isSlurmPlugin(name string) bool { return strings.EqualFold(filepath.Base(name), "slurm") }

// restrict keeps all but this user out of a directory. Chmod also clears the setgid bit that fsGroup has set.
func restrict(dir string) error {
	if err := os.Chmod(dir, 0o700); err != nil { //nolint:gosec // It is a directory.
		return fmt.Errorf("cannot keep jobs away from the key, for which the gate must run as root: %w", err)
	}
	return nil
}
