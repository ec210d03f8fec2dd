package gate

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api"
)

const (
	// minMungeKey is munged's own limit.
	minMungeKey = 32
	// maxMungeKey is all that a Secret can hold.
	maxMungeKey = 1 << 20
)

// readMungeKey reads the key from a Secret's volume: munge.key, or the only entry.
func (r *reading) readMungeKey(o options) (problem string) {
	r.note(o.MungeSecret)
	names, err := volumeKeys(o.MungeSecret)
	switch {
	case err != nil:
		return err.Error()
	case len(names) == 0:
		return "its Secret does not exist, or is empty"
	case slices.Contains(names, api.MungeKey):
		names = []string{api.MungeKey}
	case len(names) > 1:
		return fmt.Sprintf("its Secret has %s; name the key %s", strings.Join(names, ", "), api.MungeKey)
	}
	if r.mungeKey, err = r.head(filepath.Join(o.MungeSecret, names[0]), maxMungeKey); err != nil {
		return err.Error()
	}
	if len(r.mungeKey) < minMungeKey {
		return fmt.Sprintf("%s in its Secret has %d bytes, and munged needs at least %d", names[0], len(r.mungeKey), minMungeKey)
	}
	return ""
}

// stageMungeKey writes the key as munged demands it, and as no Secret's volume
// has it: no link, and readable only by its own user.
func stageMungeKey(key []byte, dir string) error {
	if err := writeFile(filepath.Join(dir, api.MungeKey), bytes.NewReader(key), 0o600); err != nil {
		return fmt.Errorf("cannot stage the munge key: %w", err)
	}
	return nil
}
