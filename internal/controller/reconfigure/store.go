package reconfigure

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
	"github.com/slurmgate/slurmgate/internal/text"
)

// chain is one source, with its accepted copy and the copy of its last good files. Each is nil if it does not exist.
type chain struct {
	name                     string
	source, copied, previous *corev1.ConfigMap
	// completed is the source with the lines for elastic workers, if it gets any.
	completed *corev1.ConfigMap
}

func (c *chain) isKept() bool {
	return c.copied != nil && metav1.HasAnnotation(c.copied.ObjectMeta, api.KeptAnnotation)
}

// These three choose the ConfigMap of an edition.

func (c *chain) wanted() *corev1.ConfigMap   { return cmp.Or(c.completed, c.source) }
func (c *chain) accepted() *corev1.ConfigMap { return cmp.Or(c.copied, c.source) }
func (c *chain) good() *corev1.ConfigMap     { return cmp.Or(c.previous, c.accepted()) }

// edition is one version of the whole configuration.
type edition struct {
	// version is a digest of all keys, also of those that only other Pods mount.
	version string
	files   files
	of      func(*chain) *corev1.ConfigMap
}

// store is the ConfigMaps that the controller's Pod mounts at slurm.conf, as they were just read or written.
type store struct {
	client    client.Writer
	self      *corev1.Pod
	namespace string
	file      string
	mounts    []mountedConfigMap
	chains    map[string]*chain
	// holder has the accepted slurm.conf; nil if none has.
	holder *chain
	// wanted is what users have written, accepted is what the Pods get, and good is the last that slurmctld has run with.
	wanted, accepted, good edition
	// isGuess is set if lines were added to wanted, and an included file could not be read.
	isGuess bool
}

func readStore(ctx context.Context, live client.Reader, writer client.Writer, self *corev1.Pod, file string) (*store, error) {
	s := &store{client: writer, self: self, namespace: self.Namespace, file: file, mounts: mountedConfigMaps(self, file), chains: map[string]*chain{}}
	for _, m := range s.mounts {
		if _, hasCopy := api.AcceptedName(m.Name); !hasCopy {
			return nil, fmt.Errorf("the name of the ConfigMap %s leaves no room for the prefix %s; shorten it", m.Name, api.AcceptedPrefix)
		}
		c := &chain{name: m.Name}
		s.chains[m.Name] = c
		for prefix, target := range map[string]**corev1.ConfigMap{"": &c.source, api.AcceptedPrefix: &c.copied, api.PreviousPrefix: &c.previous} {
			found := &corev1.ConfigMap{}
			if err := live.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: prefix + m.Name}, found); err == nil {
				*target = found
			} else if !apierrors.IsNotFound(err) {
				return nil, err
			}
		}
	}
	s.layOut()
	return s, nil
}

func (s *store) layOut() {
	for _, m := range s.mounts {
		if _, has := m.layOut(contentOf(s.chains[m.Name].accepted()))[s.file]; has {
			s.holder = s.chains[m.Name]
		}
	}
	s.complete()
	s.wanted, s.accepted, s.good = s.edition((*chain).wanted), s.edition((*chain).accepted), s.edition((*chain).good)
}

func (s *store) edition(of func(*chain) *corev1.ConfigMap) edition {
	laidOut, all := files{}, digests{}
	for _, m := range s.mounts {
		data := contentOf(of(s.chains[m.Name]))
		maps.Copy(laidOut, m.layOut(data))
		all[m.Name] = data.digests().String()
	}
	return edition{all.String()[:10], laidOut, of}
}

// paths returns, sorted, the files of all editions and of older ones.
func (s *store) paths(older digests) []string {
	all := slices.Collect(maps.Keys(older))
	for _, e := range []edition{s.wanted, s.accepted, s.good} {
		all = slices.AppendSeq(all, maps.Keys(e.files))
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (s *store) names() []string { return slices.Sorted(maps.Keys(s.chains)) }

// isKept is false until slurmctld has been seen to run with the accepted files. Until then the relay passes every edit on.
func (s *store) isKept() bool { return s.holder != nil && s.holder.isKept() }

// isTrying reports whether something has been published that slurmctld has yet to run with.
func (s *store) isTrying() bool {
	return slices.ContainsFunc(s.names(), func(name string) bool { return s.chains[name].previous != nil })
}

// missing says what is gone, if anything is. An optional ConfigMap that was never there is not.
func (s *store) missing() string {
	gone := slices.DeleteFunc(s.names(), func(name string) bool {
		return s.chains[name].source != nil || s.holder != nil && len(contentOf(s.chains[name].copied)) == 0
	})
	if len(gone) > 0 {
		return "The ConfigMap " + text.Some(gone) + " does not exist"
	}
	if _, has := s.wanted.files[s.file]; !has {
		return "No ConfigMap has " + s.file
	}
	return ""
}

// change writes a chain's copy if that changes it. It fails if somebody else has written since the copy was read.
func (s *store) change(ctx context.Context, c *chain, change func(*corev1.ConfigMap)) (err error) {
	next := c.copied.DeepCopy()
	if next == nil {
		next = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: api.AcceptedPrefix + c.name, Labels: map[string]string{api.CopyLabel: "true"}}}
		setContent(next, c.source)
	}
	switch change(next); {
	case c.copied == nil:
		err = s.client.Create(ctx, next)
	case !maps.Equal(next.Annotations, c.copied.Annotations) || next.Data[api.VersionFile] != c.copied.Data[api.VersionFile] || !maps.Equal(contentOf(next), contentOf(c.copied)):
		err = s.client.Update(ctx, next)
	}
	if err == nil {
		c.copied = next
	}
	return err
}

func setContent(to, from *corev1.ConfigMap) {
	from = cmp.Or(from, &corev1.ConfigMap{})
	to.Data, to.BinaryData = maps.Clone(from.Data), maps.Clone(from.BinaryData)
	delete(to.Data, api.VersionFile)
	delete(to.BinaryData, api.VersionFile)
}

// keep takes the copies over from the relay. An optional source that is absent gets an empty copy, so that it too is checked when it comes.
func (s *store) keep(ctx context.Context, release lint.Release) error {
	for _, c := range s.chains {
		err := s.change(ctx, c, func(copied *corev1.ConfigMap) {
			uid := cmp.Or(copied.Annotations[api.KeptAnnotation], "absent")
			if c.source != nil {
				uid = string(c.source.UID)
			}
			metav1.SetMetaDataAnnotation(&copied.ObjectMeta, api.KeptAnnotation, uid)
			if release != 0 {
				copied.Annotations[api.ReleaseAnnotation] = release.String()
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// publish makes an edition the accepted one. It first saves the good files of all chains, so that a crash halfway loses none.
func (s *store) publish(ctx context.Context, e edition) error {
	defer s.layOut()
	changed := slices.DeleteFunc(s.names(), func(name string) bool {
		c := s.chains[name]
		return maps.Equal(contentOf(e.of(c)), contentOf(c.copied))
	})
	for _, name := range changed {
		if err := s.savePrevious(ctx, s.chains[name]); err != nil {
			return err
		}
	}
	for _, name := range changed {
		c := s.chains[name]
		err := s.change(ctx, c, func(copied *corev1.ConfigMap) {
			if setContent(copied, e.of(c)); c == s.holder {
				setVersion(copied, api.ConfigVersion{Version: e.version})
			}
		})
		if err != nil {
			return err
		}
	}
	return s.stamp(ctx, api.ConfigVersion{Version: e.version})
}

func (s *store) savePrevious(ctx context.Context, c *chain) error {
	if c.previous != nil {
		return nil
	}
	if c.copied == nil {
		return fmt.Errorf("the ConfigMap %s has no accepted copy yet", c.name)
	}
	previous := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: s.namespace, Name: api.PreviousPrefix + c.name,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: c.copied.Name, UID: c.copied.UID}},
	}}
	setContent(previous, c.copied)
	if err := s.client.Create(ctx, previous); err != nil {
		return err
	}
	c.previous = previous
	return nil
}

func setVersion(copied *corev1.ConfigMap, version api.ConfigVersion) {
	if copied.Data == nil {
		copied.Data = map[string]string{}
	}
	copied.Data[api.VersionFile] = version.String()
}

// stamp tells the Pods which version they have.
func (s *store) stamp(ctx context.Context, version api.ConfigVersion) error {
	return s.change(ctx, s.holder, func(copied *corev1.ConfigMap) { setVersion(copied, version) })
}

// confirm makes the accepted edition the good one.
func (s *store) confirm(ctx context.Context) error {
	defer s.layOut()
	for _, c := range s.chains {
		if c.previous != nil {
			if err := s.client.Delete(ctx, c.previous); client.IgnoreNotFound(err) != nil {
				return err
			}
			c.previous = nil
		}
	}
	return nil
}

// status is zero if there is none.
func (s *store) status() (status api.ConfigStatus) {
	if s.isKept() {
		_ = json.Unmarshal([]byte(s.holder.copied.Annotations[api.ConfigStatusAnnotation]), &status) // What is no status is replaced.
	}
	return status
}

func (s *store) setStatus(ctx context.Context, status api.ConfigStatus) error {
	return s.change(ctx, s.holder, func(copied *corev1.ConfigMap) { copied.Annotations[api.ConfigStatusAnnotation] = encode(status) })
}

// verdict returns why the wanted edition was last said to wait; zero if it has not been judged.
func (s *store) verdict() notice {
	if waiting := s.status().Waiting; waiting.Version == s.wanted.version {
		return notice{waiting.Reason, waiting.Message}
	}
	return notice{}
}

// giveBack has the relay write a source's copy again.
func (s *store) giveBack(ctx context.Context, source string) error {
	copied := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: api.AcceptedPrefix + source}}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null,%q:null,%q:null,%q:null}}}`, api.KeptAnnotation, api.ReleaseAnnotation, api.ConfigStatusAnnotation, api.PoolsAnnotation)
	return client.IgnoreNotFound(s.client.Patch(ctx, copied, client.RawPatch(types.MergePatchType, patch)))
}
