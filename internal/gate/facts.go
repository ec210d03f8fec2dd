package gate

import (
	"bytes"
	"cmp"
	"path/filepath"

	"github.com/slurmgate/slurmgate/internal/api"
)

// readFacts checks that the relay has annotated this Pod. The kubelet reads the
// same annotations into the Slurm container's environment as that starts.
func (s *snapshot) readFacts(o options) api.Reason {
	const maxUID = 256
	own, ownErr := s.head(filepath.Join(o.NodeFacts, api.PodUID), maxUID)
	delivered, deliveredErr := s.head(filepath.Join(o.NodeFacts, api.FactsUID), maxUID)
	switch err := cmp.Or(ownErr, deliveredErr); {
	case err != nil:
		return unreadable(err)
	case len(delivered) == 0:
		return api.Reason{Cause: api.Missing, Message: "the relay has not delivered them yet"}
	case !bytes.Equal(own, delivered):
		return api.Reason{Cause: api.Missing, Message: "the facts on this Pod are another Pod's, and the relay has not replaced them yet"}
	}
	return ready
}
