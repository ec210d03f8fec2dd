package nodefeatures

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"
)

// writers is how many objects are written at once.
const writers = 16

// publisher brings the NodeFeatures and the rule in line with the sources.
type publisher struct {
	// client reads from the cache, and live from the API server.
	client    client.Client
	live      client.Reader
	namespace string
	owner     string
	sources   []*source
	writes    prometheus.Counter
}

// ruleName is that of the NodeFeatureRule, which has no namespace of its own.
func ruleName(namespace string) string { return "slurmgate-resources." + namespace }

// Reconcile refreshes everything. That is quick, and no change can then be missed.
func (p *publisher) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var nodeList corev1.NodeList
	var features nfd.NodeFeatureList
	for _, list := range []client.ObjectList{&nodeList, &features} {
		if err := p.client.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return reconcile.Result{}, err
		}
	}
	var nodes []*corev1.Node
	for i := range nodeList.Items {
		// NFD finds a node's objects by a label, so it serves no node with a longer name.
		if node := &nodeList.Items[i]; len(node.Name) <= content.LabelValueMaxLength {
			nodes = append(nodes, node)
		}
	}
	readings := map[sourceID]describer{}
	for _, s := range p.sources {
		readings[s.id] = s.reading()
	}
	return reconcile.Result{}, p.apply(ctx, plan(readings, nodes, indexPublications(features.Items)))
}

// apply goes on past a failure, and returns the first.
func (p *publisher) apply(ctx context.Context, c changes) error {
	rule := &nfd.NodeFeatureRule{ObjectMeta: metav1.ObjectMeta{Name: ruleName(p.namespace)}}
	if err := p.client.Get(ctx, client.ObjectKeyFromObject(rule), rule); client.IgnoreNotFound(err) != nil {
		return err
	}
	create, update, remove := objects(c.create), objects(c.update), objects(c.remove)
	for _, object := range create {
		object.SetNamespace(p.namespace)
	}
	rules, exists := rulesFor(c.resources), rule.UID != ""
	switch {
	case equality.Semantic.DeepEqual(rules, rule.Spec.Rules):
	case len(rules) == 0:
		remove = append(remove, rule)
	case exists:
		update = append(update, rule)
	default:
		create = append(create, rule)
	}
	rule.Spec.Rules = rules

	var owners []metav1.OwnerReference
	if len(create) > 0 && p.owner != "" {
		role := &rbacv1.ClusterRole{}
		if err := p.live.Get(ctx, client.ObjectKey{Name: p.owner}, role); err != nil {
			return fmt.Errorf("the owner: %w", err)
		}
		owners = []metav1.OwnerReference{{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole", Name: role.Name, UID: role.UID}}
	}
	var group errgroup.Group
	group.SetLimit(writers)
	write := func(all []client.Object, call func(client.Object) error) {
		for _, object := range all {
			group.Go(func() error {
				p.writes.Inc()
				// These three mean that the cache is behind. Its catching up brings another refresh.
				if err := call(object); !apierrors.IsAlreadyExists(err) && !apierrors.IsConflict(err) {
					return client.IgnoreNotFound(err)
				}
				return nil
			})
		}
	}
	write(create, func(object client.Object) error {
		object.SetOwnerReferences(owners)
		return p.client.Create(ctx, object)
	})
	write(update, func(object client.Object) error { return p.client.Update(ctx, object) })
	// Last, so that a label which passes from one source to another never leaves the Node.
	_ = group.Wait() // The next Wait returns the same error.
	write(remove, func(object client.Object) error { return p.client.Delete(ctx, object) })
	return group.Wait()
}

func objects(features []*nfd.NodeFeature) []client.Object {
	all := make([]client.Object, len(features))
	for i, feature := range features {
		all[i] = feature
	}
	return all
}
