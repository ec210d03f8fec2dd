package gate

import (
	"bytes"
	"cmp"
	"path/filepath"

	"github.com/slurmgate/slurmgate/internal/api"
)

// readFacts checks that the relay has annotated this Pod. The kubelet reads the
// same annotations into the Slurm container's environment as that starts.
func (r *reading) readFacts(o options) (problem string) {
	const maxUID = 256
	own, ownErr := r.head(filepath.Join(o.NodeFacts, api.PodUID), maxUID)
	delivered, deliveredErr := r.head(filepath.Join(o.NodeFacts, api.FactsUID), maxUID)
	switch err := cmp.Or(ownErr, deliveredErr); {
	case err != nil:
		return err.Error()
	case len(delivered) == 0:
		return "the relay has not delivered them yet"
	case !bytes.Equal(own, delivered):
		return "those on the Pod are another Pod's, and the relay has not replaced them yet"
	}
	return ""
}
