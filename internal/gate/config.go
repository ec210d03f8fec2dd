package gate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
)

// readConfig reads slurm.conf and the files beside it.
func (s *snapshot) readConfig(o options) api.Reason {
	main := o.Mounts.toSlurm(o.Config)
	var missing []string
	var denied api.Reason
	s.config = lint.ParseForPod(main, func(wanted string) (io.ReadCloser, error) {
		gatePath, mounted := o.Mounts.toGate(wanted)
		if wanted == main {
			gatePath = o.Config
		} else if !mounted {
			return nil, conf.ErrNotMounted
		}
		file, err := s.open(gatePath)
		// Slurm starts without the files beside slurm.conf, and the checker warns of one that cannot be read.
		if wanted != main && slices.Contains(lint.FileNames[1:], filepath.Base(wanted)) {
			return file, err
		}
		if errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, wanted)
		} else if errors.Is(err, fs.ErrPermission) && denied == ready {
			denied = api.Reason{Cause: api.Unreadable, Target: wanted, Message: fmt.Sprintf(
				"the gate runs as the user %d, who may not read %s; set the Slurm container's runAsUser to the owner, or let all users read the file and enter its directories", os.Geteuid(), wanted)}
		}
		return file, err
	}, o.Role)
	for _, warning := range s.config.Warnings {
		s.warnings = append(s.warnings, warning.String())
	}
	reason := s.checkReadyFile(filepath.Join(filepath.Dir(o.Config), "ready"))
	if mounted, ok := o.Mounts.toGate(filepath.Join(filepath.Dir(main), "ready")); ok && reason == ready {
		reason = s.checkReadyFile(mounted)
	}
	switch {
	case denied != ready && len(s.config.Errors) > 0:
		// In a private directory the file ready is unreadable too, whether or not it exists.
		return denied
	case reason != ready:
		return reason
	case len(s.config.Errors) > 0:
		return configErrors(s.config.Errors, missing)
	case o.WaitFor.Accounting && len(s.config.Accounting) == 0:
		return api.Reason{Cause: api.Invalid, Target: main, Message: "it does not set AccountingStorageType=accounting_storage/slurmdbd, so there is no accounting to wait for"}
	case o.GPUs:
		s.checkGres(main, o.Mounts)
	}
	return ready
}

// configErrors reports the first error. Each missing file is one error; the cause is Missing if there are no others.
func configErrors(errs []conf.Finding, missing []string) api.Reason {
	reason := api.Reason{Cause: api.Invalid, Target: errs[0].File, Message: errs[0].String()}
	if len(errs) > 1 {
		reason.Message += fmt.Sprintf(" (and %d more)", len(errs)-1)
	}
	if len(errs) <= len(missing) {
		reason.Cause, reason.Target = api.Missing, missing[0]
	}
	return reason
}

func (s *snapshot) checkReadyFile(path string) api.Reason {
	content, err := s.head(path, 64)
	if errors.Is(err, fs.ErrNotExist) {
		return ready
	}
	if err != nil {
		return unreadable(err)
	}
	if !conf.IsReady(content) {
		return api.Reason{Cause: api.NotReady, Target: path, Message: fmt.Sprintf("%s reads %q, not true", path, bytes.TrimSpace(content))}
	}
	return ready
}

// checkGres warns of what keeps Slurm from using the Pod's GPUs. main is Slurm's path of slurm.conf.
func (s *snapshot) checkGres(main string, mounts mounts) {
	if !slices.Contains(s.config.GresTypes, "gpu") {
		s.warnings = append(s.warnings, "this Pod has GPUs, but "+main+" lacks GresTypes=gpu, so no job can ask for them")
	}
	gresConf := filepath.Join(filepath.Dir(main), "gres.conf")
	// Where the gate cannot look, the file may well be in the image.
	if gatePath, mounted := mounts.toGate(gresConf); mounted {
		if _, err := os.Stat(gatePath); errors.Is(err, fs.ErrNotExist) {
			s.warnings = append(s.warnings, "this Pod has GPUs, but there is no "+gresConf+", so Slurm will drain a worker that declares them")
		}
	}
}
