package nodefeatures

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/slurmgate/slurmgate/internal/kube"
)

// ruleName is that of the NodeFeatureRule, which has no namespace of its own.
func ruleName(namespace string) string { return "slurmgate-resources." + namespace }

// ruleReconciler keeps the rule that makes extended resources, which NFD cannot do from a NodeFeature alone.
type ruleReconciler struct{ store }

// SetupWithManager adds the controller.
func (r ruleReconciler) SetupWithManager(mgr manager.Manager) error {
	changed := handler.EnqueueRequestsFromMapFunc(oneRequest)
	ofConfig := predicate.NewPredicateFuncs(func(object client.Object) bool { return object.GetLabels()[SourceLabel] == string(configID) })
	return builder.ControllerManagedBy(mgr).Named("resource-rule").
		Watches(&nfd.NodeFeature{}, changed, builder.WithPredicates(ofConfig)).
		Watches(&nfd.NodeFeatureRule{}, changed).
		WithOptions(kube.ControllerOptions()).
		Complete(r)
}

// Reconcile gives each published resource a rule.
func (r ruleReconciler) Reconcile(ctx context.Context, _ reconcile.Request) (none reconcile.Result, err error) {
	var list nfd.NodeFeatureList
	if err := r.client.List(ctx, &list, client.MatchingLabels{SourceLabel: string(configID)}, client.UnsafeDisableDeepCopy); err != nil {
		return none, err
	}
	names := sets.New[string]()
	for i := range list.Items {
		for name := range resourcesOf(&list.Items[i]) {
			names.Insert(name)
		}
	}
	var rules []nfd.Rule
	for _, name := range sets.List(names) {
		rules = append(rules, nfd.Rule{
			Name:              name,
			MatchFeatures:     nfd.FeatureMatcher{{Feature: resourcesFeature, MatchExpressions: &nfd.MatchExpressionSet{name: {Op: nfd.MatchExists}}}},
			ExtendedResources: map[string]string{name: "@" + resourcesFeature + "." + name},
		})
	}
	rule := &nfd.NodeFeatureRule{ObjectMeta: metav1.ObjectMeta{Name: ruleName(r.namespace)}}
	switch err := r.client.Get(ctx, client.ObjectKeyFromObject(rule), rule); {
	case client.IgnoreNotFound(err) != nil:
		return none, err
	case equality.Semantic.DeepEqual(rules, rule.Spec.Rules):
		return none, nil
	case len(rules) == 0:
		return none, r.delete(ctx, rule)
	}
	rule.Spec.Rules = rules
	return none, r.write(ctx, rule)
}
