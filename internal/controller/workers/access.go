package workers

import (
	"context"
	"fmt"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/slurmgate/slurmgate/internal/api"
)

// Rights returns what the controller's account must be allowed in its namespace or, for none, in the whole cluster.
func Rights(namespace string) []authorizationv1.ResourceAttributes {
	if namespace == "" {
		return []authorizationv1.ResourceAttributes{{Verb: "watch", Resource: "nodes"}}
	}
	return []authorizationv1.ResourceAttributes{
		{Namespace: namespace, Verb: "watch", Resource: "pods"},
		{Namespace: namespace, Verb: "delete", Resource: "pods"},
		{Namespace: namespace, Verb: "patch", Resource: "pods", Subresource: "status"},
		{Namespace: namespace, Verb: "watch", Group: "apps", Resource: "statefulsets"},
		{Namespace: namespace, Verb: "update", Group: "coordination.k8s.io", Resource: "leases"},
	}
}

// BindingCommand returns the command that grants Rights(namespace) to an account, given as NAMESPACE:NAME.
func BindingCommand(namespace, account string) string {
	home, name, _ := strings.Cut(account, ":")
	if namespace == "" {
		return fmt.Sprintf("kubectl create clusterrolebinding %[1]s.%[2]s.%[3]s --clusterrole=%[1]s --serviceaccount=%[4]s", api.WorkersNodesRole, home, name, account)
	}
	return fmt.Sprintf("kubectl -n %[1]s create rolebinding %[2]s.%[3]s --clusterrole=%[2]s --serviceaccount=%[4]s", namespace, api.WorkersRole, name, account)
}

// checkAccess returns an error that names the missing binding.
func checkAccess(ctx context.Context, cluster *rest.Config, namespace string) error {
	client, err := kubernetes.NewForConfig(cluster)
	if err != nil {
		return err
	}
	for _, right := range Rights(namespace) {
		review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
			&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right}}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		if review.Status.Allowed {
			continue
		}
		self, err := client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		user := self.Status.UserInfo.Username
		return fmt.Errorf("%s may not %s %s; bind its role: %s", user, right.Verb, right.Resource, BindingCommand(namespace, strings.TrimPrefix(user, "system:serviceaccount:")))
	}
	return nil
}
