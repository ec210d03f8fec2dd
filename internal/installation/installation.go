// Package installation knows what the chart puts into a cluster, for the commands that look at it.
package installation

import (
	"context"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/kube"
)

// The objects' names. A cluster has one installation, so they do not depend on a release's.
const (
	// Registration is both webhook configurations.
	Registration = "slurmgate"
	// Webhook is a Deployment, its account and its Certificate.
	Webhook       = "slurmgate-webhook"
	ClusterSource = "slurmgate-cluster-source"
	Source        = "slurmgate-source"
	// RelayPolicy is a ValidatingAdmissionPolicy and its binding.
	RelayPolicy = "slurmgate-relay"
	// WorkersPolicy is another, for the worker controllers.
	WorkersPolicy = "slurmgate-workers"
	// WorkersCopiesPolicy limits the ConfigMaps that they may write.
	WorkersCopiesPolicy = "slurmgate-workers-copies"
	Config              = "slurmgate-config"
	// Pools is a Deployment, its account, its Certificate and its policy. PoolsReader is a ClusterRole for users.
	Pools       = "slurmgate-pools"
	PoolsReader = "slurmgate-pools-reader"
)

// ErrAbsent is the error of Find if the webhook is not registered.
var ErrAbsent = errors.New("slurmgate's webhook is not registered in this cluster")

// Installation is slurmgate in one cluster.
type Installation struct {
	Client    kubernetes.Interface
	Namespace string
	// Registered is the webhook for Pods.
	Registered admissionv1.MutatingWebhook
	Created    metav1.Time
}

// Find looks for the installation behind the registered webhook.
func Find(ctx context.Context, client kubernetes.Interface) (*Installation, error) {
	registration, err := client.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, Registration, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && len(registration.Webhooks) == 0:
		return nil, ErrAbsent
	case err != nil:
		return nil, err
	case registration.Webhooks[0].ClientConfig.Service == nil:
		return nil, errors.New("slurmgate's webhook is registered by a URL, so its namespace is not known")
	}
	webhook := registration.Webhooks[0]
	return &Installation{client, webhook.ClientConfig.Service.Namespace, webhook, registration.CreationTimestamp}, nil
}

// Serves reports whether the API server sends a namespace's Pods to the webhook.
func (i *Installation) Serves(namespace *corev1.Namespace) bool {
	selector, err := metav1.LabelSelectorAsSelector(i.Registered.NamespaceSelector)
	return i.Registered.NamespaceSelector == nil || err == nil && selector.Matches(k8slabels.Set(namespace.Labels))
}

// Pods returns the Pods of one of the Deployments, or of the DaemonSet.
func (i *Installation) Pods(ctx context.Context, name string) ([]corev1.Pod, error) {
	pods, err := i.Client.CoreV1().Pods(i.Namespace).List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=" + name})
	if err != nil {
		return nil, err
	}
	return pods.Items, nil
}

// RelayProblem returns why the relay cannot work in a namespace, as far as can be seen from outside; empty if it can.
func (i *Installation) RelayProblem(ctx context.Context, namespace string) (string, error) {
	pods, err := i.Pods(ctx, Webhook)
	if err != nil {
		return "", err
	}
	if !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return kube.IsReady(&pod) }) {
		return "no replica of " + Webhook + ", in which the relay runs, is ready", nil
	}
	denied, err := DeniedRight(ctx, i.Client, i.Namespace, Webhook, []authorizationv1.ResourceAttributes{
		{Namespace: namespace, Verb: "watch", Resource: "pods"},
		{Namespace: namespace, Verb: "watch", Resource: "configmaps"},
		{Namespace: namespace, Verb: "get", Resource: "configmaps"},
		{Namespace: namespace, Verb: "create", Resource: "configmaps"},
		{Namespace: namespace, Verb: "update", Resource: "configmaps"},
		{Namespace: namespace, Verb: "patch", Resource: "pods", Subresource: "status"},
		{Verb: "watch", Resource: "nodes"},
	})
	if denied == nil {
		return "", err
	}
	return fmt.Sprintf("the relay's account may not %s %s for the namespace %s", denied.Verb, denied.Resource, namespace), nil
}

// DeniedRight returns the first of the rights that a service account lacks; nil if it has all.
func DeniedRight(ctx context.Context, client kubernetes.Interface, namespace, account string, rights []authorizationv1.ResourceAttributes) (*authorizationv1.ResourceAttributes, error) {
	for _, right := range rights {
		review, err := client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + namespace + ":" + account,
			Groups:             []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + namespace},
			ResourceAttributes: &right,
		}}, metav1.CreateOptions{})
		if err != nil {
			return nil, err
		}
		if !review.Status.Allowed {
			return &right, nil
		}
	}
	return nil, nil
}

// RelayUser is the relay's name to the API server.
func (i *Installation) RelayUser() string {
	return "system:serviceaccount:" + i.Namespace + ":" + Webhook
}

// Catalog returns the GPU models that the cluster's webhook knows. For a user who may not look, those are the built-in ones.
func Catalog(ctx context.Context, client kubernetes.Interface) *hardware.Catalog {
	if i, err := Find(ctx, client); err == nil {
		if config, err := client.CoreV1().ConfigMaps(i.Namespace).Get(ctx, Config, metav1.GetOptions{}); err == nil {
			if catalog, err := hardware.Extended(config.Data["gpus.txt"]); err == nil {
				return catalog
			}
		}
	}
	return hardware.Builtin()
}
