package reconfigure

import (
	"context"
	"encoding/json"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
	"github.com/slurmgate/slurmgate/internal/slurm/powersave"
)

// recordAnnotation holds the record, as JSON.
const recordAnnotation = labels.Prefix + "applied"

// record is what the controller remembers besides the ConfigMaps.
type record struct {
	Release lint.Release `json:"release,omitempty"`
	// Files are those that were last in effect, and ConfigMaps are their sources.
	Files      digests  `json:"files,omitempty"`
	ConfigMaps []string `json:"configMaps,omitempty"`
	Trial      trial    `json:"trial,omitzero"`
	// Pools are those whose lines are in effect.
	Pools powersave.Pools `json:"pools,omitempty"`
	// Closed has the partitions that are closed for a trial.
	Closed map[string]closure `json:"closed,omitempty"`
	Failed failure            `json:"failed,omitzero"`
	// Told is the digest of the last Event about an edit that waits.
	Told string `json:"told,omitempty"`

	lease coordinationv1.Lease
}

// trial is the way of an accepted edition into slurmctld.
type trial struct {
	Version string `json:"version"`
	// Arrived is when the controller's Pod was first seen to have the files.
	Arrived time.Time `json:"arrived,omitzero"`
	// Attempts counts the reconfigures. The last began At, when slurmctld was running since Boot.
	Attempts int       `json:"attempts,omitempty"`
	At       time.Time `json:"at,omitzero"`
	Boot     time.Time `json:"boot,omitzero"`
	// Sent is set once scontrol has succeeded, and Refusal once it has failed.
	Sent    bool   `json:"sent,omitempty"`
	Refusal string `json:"refusal,omitempty"`
}

// closure is a partition's state before it was closed, and since.
type closure struct {
	Was slurm.PartitionState `json:"was"`
	Is  slurm.PartitionState `json:"is"`
}

// failure is an edition that slurmctld could not run with.
type failure struct {
	Version string `json:"version"`
	// Image is slurmctld's. Another may have what this one lacks.
	Image string `json:"image"`
	Why   string `json:"why"`
}

func encode[T record | api.ConfigStatus](value T) string {
	text, _ := json.Marshal(value) // These types always can be.
	return string(text)
}

func (r *Reconciler) loadRecord(ctx context.Context) (*record, error) {
	lease := coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: r.Lease}}
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(&lease), &lease); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	var rec record
	if json.Unmarshal([]byte(lease.Annotations[recordAnnotation]), &rec) != nil {
		rec = record{} // What is no record is replaced.
	}
	rec.lease = lease
	return &rec, nil
}

// saveRecord writes only a change, and fails if another replica has written since the record was read.
func (r *Reconciler) saveRecord(ctx context.Context, rec *record) error {
	text := encode(*rec)
	if text == rec.lease.Annotations[recordAnnotation] {
		return nil
	}
	metav1.SetMetaDataAnnotation(&rec.lease.ObjectMeta, recordAnnotation, text)
	if rec.lease.ResourceVersion == "" {
		return r.writer.Create(ctx, &rec.lease)
	}
	return r.writer.Update(ctx, &rec.lease)
}
