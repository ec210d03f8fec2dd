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

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// readConfig reads slurm.conf and the ready file beside it.
func (r *reading) readConfig(o options) (problem string) {
	main := o.Mounts.there(o.Config)
	r.config = conf.Parse(main, func(wanted string) (io.ReadCloser, error) {
		if wanted == main {
			return r.open(o.Config)
		}
		if here, ok := o.Mounts.here(wanted); ok {
			return r.open(here)
		}
		return nil, conf.ErrOutOfSight
	})
	for _, warning := range r.config.Warnings {
		r.warnings = append(r.warnings, warning.String())
	}
	problem = r.checkReadyFile(filepath.Join(filepath.Dir(o.Config), "ready"))
	if mounted, ok := o.Mounts.here(filepath.Join(filepath.Dir(main), "ready")); ok && problem == "" {
		problem = r.checkReadyFile(mounted)
	}
	switch errs := r.config.Errors; {
	case problem != "":
		return problem
	case len(errs) > 1:
		return fmt.Sprintf("%s (and %d more)", errs[0], len(errs)-1)
	case len(errs) == 1:
		return errs[0].String()
	case o.WaitFor.Accounting && len(r.config.Accounting) == 0:
		return "it does not set AccountingStorageType=accounting_storage/slurmdbd, so there is no accounting to wait for"
	case o.GPUs:
		r.checkGres(main, o.Mounts)
	}
	return ""
}

func (r *reading) checkReadyFile(path string) (problem string) {
	content, err := r.head(path, 64)
	if errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	if err != nil {
		return err.Error()
	}
	if !conf.IsReady(content) {
		return fmt.Sprintf("%s reads %q, not true", path, bytes.TrimSpace(content))
	}
	return ""
}

// checkGres warns of what keeps Slurm from using the Pod's GPUs. main is Slurm's path of slurm.conf.
func (r *reading) checkGres(main string, mounts view) {
	if !slices.Contains(r.config.GresTypes, "gpu") {
		r.warnings = append(r.warnings, "this Pod has GPUs, but "+main+" lacks GresTypes=gpu, so no job can ask for them")
	}
	gresConf := filepath.Join(filepath.Dir(main), "gres.conf")
	// Where the gate cannot look, the file may well be in the image.
	if here, inSight := mounts.here(gresConf); inSight {
		if _, err := os.Stat(here); errors.Is(err, fs.ErrNotExist) {
			r.warnings = append(r.warnings, "this Pod has GPUs, but there is no "+gresConf+", so Slurm will drain a worker that declares them")
		}
	}
}
