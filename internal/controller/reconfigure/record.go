package reconfigure

import (
	"context"
	"encoding/json"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
)

// recordAnnotation holds the record, as JSON. It is on a Lease, so that the controller needs no right to write a ConfigMap.
const recordAnnotation = labels.Prefix + "applied"

// record is all that the controller remembers. It has digests, and nothing of the files' content.
type record struct {
	Release lint.Release `json:"release,omitempty"`
	// Files are those that were last applied, from ConfigMaps. They are nil until slurmctld is seen to match its files.
	Files      digests  `json:"files,omitempty"`
	ConfigMaps []string `json:"configMaps,omitempty"`
	Running    running  `json:"running,omitzero"`
	// Since has when each file was first seen in its ConfigMap; zero for those that were there from the start.
	Since map[string]time.Time `json:"since,omitempty"`
	// GPULines is the same for lines about GPUs in gres.conf; nil while it has none.
	GPULines *time.Time `json:"gpuLines,omitempty"`
	// Edited is set if the ConfigMaps have had other files since, which some Pods may still have.
	Edited bool `json:"edited,omitempty"`
	// Attempt is a reconfigure that is not known to have worked.
	Attempt attempt `json:"attempt,omitzero"`
	Repeat  repeat  `json:"repeat,omitzero"`
	// Told is the digest of the last Event.
	Told string `json:"told,omitempty"`

	lease coordinationv1.Lease
}

// running describes the slurm.conf that slurmctld was last seen to have.
type running struct {
	Digest   string            `json:"digest"`
	Settings map[string]string `json:"settings"`
	Findings []string          `json:"findings,omitempty"`
	Includes []string          `json:"includes,omitempty"`
}

func runningFrom(file string, open conf.OpenFunc, release lint.Release) running {
	o, _ := readOutline(file, open)
	r := running{Digest: digestOf(encode(o)), Settings: restartSettings(o, release), Includes: o.includes()}
	errors, warnings := lint.Check(file, open, release)
	for _, finding := range append(errors, warnings...) {
		r.Findings = append(r.Findings, fingerprint(finding))
	}
	return r
}

type attempt struct {
	Digest string    `json:"digest"`
	Count  int       `json:"count"`
	At     time.Time `json:"at"`
}

// repeat is the second reconfigure, for a daemon that got its files after the first.
type repeat struct {
	// After is when the kubelets have delivered the files by themselves.
	After time.Time `json:"after"`
	// Always is set after the first reconfigure. After a later one, only a Late Pod that is ready again asks for another.
	Always bool     `json:"always,omitempty"`
	Late   []string `json:"late,omitempty"`
}

func encode[T record | outline](value T) string {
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
		return r.client.Create(ctx, &rec.lease)
	}
	return r.client.Update(ctx, &rec.lease)
}
