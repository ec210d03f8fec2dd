package nodefeatures

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"
)

// store reads Nodes, and reads and writes what is published. What it returns is the cache's own, and must not be changed.
type store struct {
	// client reads from the cache, and live from the API server.
	client           client.Client
	live             client.Reader
	namespace, owner string
	// ownerReferences spares a request for each object that is created.
	ownerReferences *cache.Expiring
	writes          prometheus.Counter
}

// isServed reports whether NFD can find a Node's objects, which it does by a label.
func isServed(node string) bool { return len(node) <= content.LabelValueMaxLength }

func (s store) nodes(ctx context.Context) (nodes []*corev1.Node, err error) {
	var list corev1.NodeList
	err = s.client.List(ctx, &list, client.UnsafeDisableDeepCopy)
	for i := range list.Items {
		if isServed(list.Items[i].Name) {
			nodes = append(nodes, &list.Items[i])
		}
	}
	return nodes, err
}

// node returns nil if there is none to label.
func (s store) node(ctx context.Context, name string) (*corev1.Node, error) {
	node := &corev1.Node{}
	if err := s.client.Get(ctx, client.ObjectKey{Name: name}, node, client.UnsafeDisableDeepCopy); err != nil || !isServed(name) {
		return nil, client.IgnoreNotFound(err)
	}
	return node, nil
}

// get returns a source's object for a Node; nil if there is none.
func (s store) get(ctx context.Context, id sourceID, node string) (*nfd.NodeFeature, error) {
	object := &nfd.NodeFeature{}
	if err := s.client.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: objectName(id, node)}, object, client.UnsafeDisableDeepCopy); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// create makes an object that is deleted with the owner.
func (s store) create(ctx context.Context, object client.Object) error {
	cached, _ := s.ownerReferences.Get(s.owner)
	references, known := cached.([]metav1.OwnerReference)
	if !known && s.owner != "" {
		role := &rbacv1.ClusterRole{}
		if err := s.live.Get(ctx, client.ObjectKey{Name: s.owner}, role); err != nil {
			return fmt.Errorf("cannot read the owner %s: %w", s.owner, err)
		}
		references = []metav1.OwnerReference{{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole", Name: role.Name, UID: role.UID}}
		s.ownerReferences.Set(s.owner, references, time.Second)
	}
	object.SetOwnerReferences(slices.Clone(references))
	return s.client.Create(ctx, object)
}

// write creates an object of NFD's that has no UID, and updates one that has.
func (s store) write(ctx context.Context, object client.Object) (err error) {
	s.writes.Inc()
	if object.GetUID() == "" {
		err = s.create(ctx, object)
	} else {
		err = client.IgnoreNotFound(s.client.Update(ctx, object))
	}
	// These mean that the cache is behind. When it catches up, the object is looked at again.
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

func (s store) delete(ctx context.Context, object client.Object) error {
	s.writes.Inc()
	return client.IgnoreNotFound(s.client.Delete(ctx, object))
}
