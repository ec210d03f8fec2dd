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
	// maxSecret is all that a Secret can hold.
	maxSecret = 1 << 20
)

// readMungeKey reads the key from a Secret's volume: munge.key, or the only entry.
func (s *snapshot) readMungeKey(o options) api.Reason {
	s.note(o.MungeSecret)
	names, err := volumeKeys(o.MungeSecret)
	switch {
	case err != nil:
		return unreadable(err)
	case len(names) == 0:
		return api.Reason{Cause: api.Missing, Message: "its Secret does not exist, or is empty"}
	case slices.Contains(names, api.MungeKey):
		names = []string{api.MungeKey}
	case len(names) > 1:
		return api.Reason{Cause: api.Invalid, Message: fmt.Sprintf("its Secret has %s; name the key %s", strings.Join(names, ", "), api.MungeKey)}
	}
	s.mungeKey, err = s.head(filepath.Join(o.MungeSecret, names[0]), maxSecret)
	if err != nil {
		return unreadable(err)
	}
	if len(s.mungeKey) < minMungeKey {
		return api.Reason{Cause: api.Invalid, Message: fmt.Sprintf("%s in its Secret has %d bytes, and munged needs at least %d", names[0], len(s.mungeKey), minMungeKey)}
	}
	return ready
}

// stageMungeKey writes the key as munged demands it, and as no Secret's volume
// has it: no link, and readable only by its own user.
func stageMungeKey(key []byte, dir string) error {
	if err := writeFile(filepath.Join(dir, api.MungeKey), bytes.NewReader(key), 0o600); err != nil {
		return fmt.Errorf("cannot stage the munge key: %w", err)
	}
	return nil
}
