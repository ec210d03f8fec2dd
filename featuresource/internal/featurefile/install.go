package featurefile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Prepare lets the caller's group add files to dir, which the caller must own.
// The sticky bit keeps that group from touching the files of other sources.
func Prepare(dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if err := os.Chown(dir, -1, os.Getegid()); err != nil {
		return err
	}
	return os.Chmod(dir, info.Mode().Perm()|0o070|fs.ModeSticky)
}

// InstallHook copies this program into dir.
func InstallHook(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := os.ReadFile(self) //nolint:gosec // It is this program.
	if err != nil {
		return err
	}
	return replace(dir, program, 0o755)
}

// Uninstall removes slurmgate's files from both directories, and takes back what Prepare granted.
func Uninstall(featuresDir, hooksDir string) error {
	var errs []error
	for _, dir := range []string{featuresDir, hooksDir} {
		// The file goes first, because NFD acts on the first event only.
		errs = append(errs, os.RemoveAll(filepath.Join(dir, name)), os.RemoveAll(filepath.Join(dir, scratch)))
	}
	if info, err := os.Stat(featuresDir); err == nil && info.Mode()&fs.ModeSticky != 0 && info.Mode()&0o002 == 0 {
		errs = append(errs, os.Chmod(featuresDir, info.Mode().Perm()&^0o020))
	}
	return errors.Join(errs...)
}
