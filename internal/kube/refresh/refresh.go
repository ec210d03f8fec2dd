// Package refresh makes kubelets refresh the volumes of Pods at once.
//
// By itself, a kubelet takes up to 90 s to bring a changed ConfigMap to a Pod. It does so at once
// when an annotation of the Pod changes. But it watches the Pod and the ConfigMap separately, so it
// may act on the annotation before it has heard of the change. Every refresh is therefore repeated.
package refresh

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// KubeletPeriod is safely above the time within which a kubelet refreshes volumes by itself.
	KubeletPeriod = 2 * time.Minute
	// Writers is how many Pods are annotated at once, when thousands wait for one ConfigMap.
	Writers = 16
)

// Target names a Pod.
type Target struct {
	Namespace, Name string
	// ResourceVersion, if it is set, makes the write fail with a conflict once the Pod has changed.
	ResourceVersion string
}

// Pod changes the annotations of one Pod. An empty value removes its key, and a Pod that is gone is no error.
// The write goes through pods/status, because the right to patch pods would also allow changing their images.
func Pod(ctx context.Context, c client.StatusClient, target Target, annotations map[string]string) error {
	var change struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion,omitempty"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
	}
	change.Metadata.ResourceVersion, change.Metadata.Annotations = target.ResourceVersion, map[string]*string{}
	for key, value := range annotations {
		change.Metadata.Annotations[key] = nil
		if value != "" {
			change.Metadata.Annotations[key] = &value
		}
	}
	patch, err := json.Marshal(change)
	if err != nil {
		return err
	}
	// With this type, the reply has only the Pod's metadata.
	pod := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: target.Namespace, Name: target.Name}}
	pod.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
	return client.IgnoreNotFound(c.Status().Patch(ctx, pod, client.RawPatch(types.MergePatchType, patch)))
}

// Pods writes the time into one annotation of every target, and goes on past a failure.
// It returns the sorted names of the Pods that it could not annotate, and the first error.
func Pods(ctx context.Context, c client.StatusClient, targets []Target, annotation string, now time.Time) (failed []string, _ error) {
	var group errgroup.Group
	group.SetLimit(Writers)
	errs := make([]error, len(targets))
	for i, target := range targets {
		group.Go(func() error {
			errs[i] = Pod(ctx, c, target, map[string]string{annotation: stamp(now)})
			return errs[i]
		})
	}
	first := group.Wait()
	for i, err := range errs {
		if err != nil {
			failed = append(failed, targets[i].Name)
		}
	}
	slices.Sort(failed)
	return failed, first
}
