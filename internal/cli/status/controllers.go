package status

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/slurmgate/slurmgate/internal/api"
)

// clockSkew is how far this machine's clock may be ahead of a worker controller's.
const clockSkew = 20 * time.Second

// Controllers are the worker controllers of one namespace.
type Controllers struct {
	// Pods have the worker controller's container, and have not ended.
	Pods []*corev1.Pod
	// LeasesRead is false if the user may not read Leases.
	LeasesRead bool
	// fresh has the names of the Leases that are being renewed.
	fresh []string
}

// ReadControllers takes the namespace's Slurm Pods, and reads its Leases.
func ReadControllers(ctx context.Context, client kubernetes.Interface, namespace string, pods []*corev1.Pod) (c Controllers, err error) {
	for _, pod := range pods {
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if !ended && slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == api.WorkersName }) {
			c.Pods = append(c.Pods, pod)
		}
	}
	leases, err := client.CoordinationV1().Leases(namespace).List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		return c, nil
	} else if err != nil {
		return c, err
	}
	c.LeasesRead = true
	for _, lease := range leases.Items {
		if strings.HasPrefix(lease.Name, api.WorkersLeasePrefix) && isFresh(lease.Spec) {
			c.fresh = append(c.fresh, lease.Name)
		}
	}
	return c, nil
}

func isFresh(lease coordinationv1.LeaseSpec) bool {
	duration := time.Duration(ptr.Deref(lease.LeaseDurationSeconds, 0)) * time.Second
	return ptr.Deref(lease.HolderIdentity, "") != "" && lease.RenewTime != nil && time.Since(lease.RenewTime.Time) < duration+clockSkew
}

// Manage reports whether a controller is at work for a Slurm cluster or, for none, for any.
// If the Leases cannot be read, a running container has to do as the sign of that.
func (c Controllers) Manage(cluster string) bool {
	switch {
	case !c.LeasesRead:
		return slices.ContainsFunc(c.Pods, func(pod *corev1.Pod) bool { return ControllerState(pod).Running != nil })
	case cluster == "":
		return len(c.fresh) > 0
	}
	return slices.Contains(c.fresh, LeaseName(cluster))
}

// LeaseName returns the name of the worker controller's Lease for a ClusterName.
func LeaseName(cluster string) string {
	return fmt.Sprintf("%s%08x", api.WorkersLeasePrefix, crc32.ChecksumIEEE([]byte(cluster)))
}

// ControllerState returns the state of a Pod's worker controller container.
func ControllerState(pod *corev1.Pod) corev1.ContainerState {
	for _, s := range pod.Status.InitContainerStatuses {
		if s.Name == api.WorkersName {
			return s.State
		}
	}
	return corev1.ContainerState{}
}
