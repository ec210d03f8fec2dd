package reconfigure

import (
	"cmp"
	"context"
	"encoding/json"
	"path"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
	"github.com/slurmgate/slurmgate/internal/slurm/powersave"
)

// The wanted edition is what users have written, and the lines that their elastic workers need. So those lines come and go as any edit does.
// The pools are noted on the accepted copy, where the next controller Pod finds them before it can ask anybody.

// SetPools names the cluster's elastic workers, and reports whether that is news.
func (r *Reconciler) SetPools(pools powersave.Pools) bool {
	if last := r.pools.Swap(&pools); last != nil && reflect.DeepEqual(*last, pools) {
		return false
	}
	select {
	case r.poolsChanged <- event.GenericEvent{Object: &corev1.Pod{}}:
	default: // A pass is due already.
	}
	return true
}

// Provides reports whether slurmctld runs with the lines for a node, which no undoing of an edit would take away.
func (r *Reconciler) Provides(node, gres string) bool {
	inEffect := r.inEffect.Load()
	return inEffect != nil && inEffect.Cover(node, gres)
}

// restoreLines is for a copy that the relay has made anew. It does not wait for slurmctld, which ends
// as it starts without the line for a cloud node that has shards.
func (p *pass) restoreLines(ctx context.Context) error {
	if p.isKept() || len(p.rec.Pools) == 0 {
		return nil
	}
	if err := p.keep(ctx, p.rec.Release); err != nil {
		return err
	}
	if err := p.notePools(ctx, &p.rec.Pools); err != nil {
		return err
	}
	if err := p.publish(ctx, p.wanted); err != nil {
		return err
	}
	// There is no going back to the files without the lines.
	return p.confirm(ctx)
}

func (s *store) notedPools() (pools powersave.Pools) {
	if s.isKept() {
		_ = json.Unmarshal([]byte(s.holder.copied.Annotations[api.PoolsAnnotation]), &pools) // What is no list is replaced.
	}
	return pools
}

// notePools leaves the note as it is until the pools are known.
func (s *store) notePools(ctx context.Context, pools *powersave.Pools) error {
	if pools == nil {
		return nil
	}
	defer s.layOut()
	text, _ := json.Marshal(pools.After(s.notedPools())) // This type always can be.
	return s.change(ctx, s.holder, func(copied *corev1.ConfigMap) {
		if metav1.SetMetaDataAnnotation(&copied.ObjectMeta, api.PoolsAnnotation, string(text)); len(*pools) == 0 {
			delete(copied.Annotations, api.PoolsAnnotation)
		}
	})
}

// complete sets each chain's completed source.
func (s *store) complete() {
	for _, c := range s.chains {
		c.completed = nil
	}
	pools := s.notedPools()
	if len(pools) == 0 {
		return
	}
	written, gres := s.edition((*chain).wanted).files, path.Join(path.Dir(s.file), gresConf)
	open := written.opener([]string{gres}, conf.OpenFile)
	settings, unread := conf.Statements(s.file, open)
	resources, _ := conf.Statements(gres, open) // The check reports the errors.
	s.isGuess = len(unread) > 0
	release, _ := lint.ParseRelease(s.holder.copied.Annotations[api.ReleaseAnnotation]) // Without one, it gets the lines of the oldest.
	if _, has := written[s.file]; has {
		s.appendTo(s.file, powersave.SlurmLines(settings, powersave.Controller{Release: release, HasProlog: s.self.Labels[string(labels.Role)] == string(slurm.Controller)}, pools))
		s.appendTo(gres, powersave.GresLines(resources, pools))
	}
}

// appendTo makes a file that no ConfigMap has, if that of slurm.conf is mounted whole.
func (s *store) appendTo(file string, lines []string) {
	var target *chain
	var key string
	for _, m := range s.mounts {
		c := s.chains[m.Name]
		if _, has := m.layOut(contentOf(c.source))[file]; has || target == nil && c == s.holder && m.keyOf(file) != "" {
			target, key = c, m.keyOf(file)
		}
	}
	if len(lines) == 0 || target == nil || target.source == nil {
		return
	}
	completed := cmp.Or(target.completed, target.source.DeepCopy())
	if completed.Data == nil {
		completed.Data = map[string]string{}
	}
	completed.Data[key] = powersave.Append(contentOf(completed)[key], lines)
	delete(completed.BinaryData, key)
	target.completed = completed
}
