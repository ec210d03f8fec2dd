package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/slurmgate/slurmgate/internal/pools/cherry"
)

// Entry is an order as it is stored.
type Entry struct {
	ID   string `json:"id"`
	Pool string `json:"pool"`
	// Sent is zero while it is queued.
	Sent time.Time `json:"sent"`
	// Server is zero unless Cherry has replied.
	Server   cherry.ID `json:"server,omitempty"`
	Unwanted bool      `json:"unwanted,omitempty"`
}

// deletion is a server that the autoscaler has removed, as it is stored.
type deletion struct {
	Server cherry.ID `json:"server"`
	Pool   string    `json:"pool"`
	// Deleted is set once Cherry has accepted the request.
	Deleted bool `json:"deleted,omitempty"`
}

// Journal holds each order from before it is sent until its server is listed, and each deletion
// until its server is terminating, so that a restart repeats no order and forgets no deletion.
// The zero Journal stores nothing.
type Journal struct {
	ConfigMaps typedcorev1.ConfigMapInterface

	// last is the state that was last read or written; nil if there is none yet.
	last *corev1.ConfigMap
}

// JournalName is that of the Journal's ConfigMap.
const JournalName = "slurmgate-pools-orders"

const (
	journalKey     = "orders.json"
	journalVersion = 1
	journalTimeout = 10 * time.Second
)

type journalContent struct {
	Version int     `json:"version"`
	Orders  []Entry `json:"orders"`
	// Deletions are newer than version 1. Earlier releases ignore them, so a rollback still reads the orders.
	Deletions []deletion `json:"deletions,omitempty"`
}

// load returns nothing if this process has already read or written the stored state.
func (j *Journal) load(ctx context.Context) (content journalContent, err error) {
	if j.ConfigMaps == nil {
		return content, nil
	}
	ctx, cancel := context.WithTimeout(ctx, journalTimeout)
	defer cancel()
	stored, err := j.ConfigMaps.Get(ctx, JournalName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		j.last = nil
		return content, nil
	}
	if err == nil {
		err = json.Unmarshal([]byte(stored.Data[journalKey]), &content)
	}
	if err == nil && content.Version != journalVersion {
		err = fmt.Errorf("this release reads version %d, not %d", journalVersion, content.Version)
	}
	if err != nil {
		return journalContent{}, fmt.Errorf("cannot read the orders in the ConfigMap %s: %w", JournalName, err)
	}
	if j.holds(stored.Data[journalKey]) {
		content = journalContent{}
	}
	j.last = stored
	return content, nil
}

func (j *Journal) holds(content string) bool {
	return j.last != nil && j.last.Data[journalKey] == content
}

// save fails if somebody else has written since the last load, so that two processes cannot both order on what each has seen.
func (j *Journal) save(ctx context.Context, orders []Entry, deletions []deletion) error {
	content, err := json.Marshal(journalContent{journalVersion, orders, deletions})
	if err != nil || j.ConfigMaps == nil || j.last == nil && len(orders)+len(deletions) == 0 || j.holds(string(content)) {
		return err
	}
	// What is known of an order is worth storing even as the process stops.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), journalTimeout)
	defer cancel()
	next := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: JournalName}, Data: map[string]string{journalKey: string(content)}}
	if j.last == nil {
		next, err = j.ConfigMaps.Create(ctx, next, metav1.CreateOptions{})
	} else {
		next.ObjectMeta = j.last.ObjectMeta
		next, err = j.ConfigMaps.Update(ctx, next, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("cannot store the orders in the ConfigMap %s: %w", JournalName, err)
	}
	j.last = next
	return nil
}
