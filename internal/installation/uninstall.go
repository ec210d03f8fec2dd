package installation

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
)

// uninstallPatch has the init container, which is root, remove the files, on all nodes at once.
const uninstallPatch = `[
	{"op": "replace", "path": "/spec/template/spec/initContainers/0/args", "value": ["uninstall"]},
	{"op": "replace", "path": "/spec/template/spec/containers/0/args", "value": ["idle"]},
	{"op": "add", "path": "/spec/template/spec/containers/0/livenessProbe", "value": null},
	{"op": "add", "path": "/spec/updateStrategy", "value": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "100%"}}}
]`

// UninstallSource has the source's DaemonSet remove its files from every node,
// upon which NFD removes the labels. It returns how many nodes had not done so in time.
func UninstallSource(ctx context.Context, client kubernetes.Interface, namespace string, timeout time.Duration) (left int32, err error) {
	daemonSets := client.AppsV1().DaemonSets(namespace)
	set, err := daemonSets.Patch(ctx, Source, types.JSONPatchType, []byte(uninstallPatch), metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		return 0, fmt.Errorf("%w in the namespace %s", ErrNoSource, namespace)
	} else if err != nil {
		return 0, err
	}
	err = wait.PollUntilContextTimeout(ctx, time.Second/2, timeout, true, func(context.Context) (bool, error) {
		latest, err := daemonSets.Get(ctx, Source, metav1.GetOptions{})
		if err == nil {
			set = latest
		}
		return set.Status.ObservedGeneration >= set.Generation && unfinished(set) == 0, err
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return max(1, unfinished(set)), nil
	}
	return 0, err
}

// ErrNoSource is the error of UninstallSource if the DaemonSet does not exist.
var ErrNoSource = errors.New("there is no DaemonSet " + Source)

func unfinished(set *appsv1.DaemonSet) int32 {
	return set.Status.DesiredNumberScheduled - min(set.Status.UpdatedNumberScheduled, set.Status.NumberReady)
}
