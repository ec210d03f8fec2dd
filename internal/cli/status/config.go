package status

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/kube"
)

// Config is the configuration of one Slurm cluster, as its worker controller last saw it.
type Config struct {
	Namespace string `json:"namespace"`
	// ConfigMap is the one that has slurm.conf.
	ConfigMap string `json:"configMap"`
	api.ConfigStatus
}

// Configs returns those of a namespace or, for none, of all. It leaves out what the user may not read.
func Configs(ctx context.Context, client kubernetes.Interface, namespace string) ([]Config, error) {
	pods, err := client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: string(labels.Role) + "," + string(labels.Role) + "!=worker"})
	if err != nil {
		return nil, err
	}
	configs, seen := []Config{}, map[Config]bool{}
	for i := range pods.Items {
		for _, source := range followedBy(&pods.Items[i]) {
			config := Config{Namespace: pods.Items[i].Namespace, ConfigMap: source}
			if seen[config] {
				continue
			}
			seen[config] = true
			copied, err := client.CoreV1().ConfigMaps(config.Namespace).Get(ctx, api.AcceptedPrefix+source, metav1.GetOptions{})
			if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
				return nil, err
			}
			if err == nil && json.Unmarshal([]byte(copied.Annotations[api.ConfigStatusAnnotation]), &config.ConfigStatus) == nil {
				configs = append(configs, config)
			}
		}
	}
	slices.SortFunc(configs, func(a, b Config) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.ConfigMap, b.ConfigMap))
	})
	return configs, nil
}

// followedBy returns the ConfigMaps of a Pod that has a worker controller, by their sources' names.
func followedBy(pod *corev1.Pod) (sources []string) {
	if !kube.Reconfigures(pod) {
		return nil
	}
	for _, volume := range pod.Spec.Volumes {
		for _, mounted := range kube.ConfigMapsOf(volume.VolumeSource) {
			if source, _ := api.SourceName(mounted.Name); source != api.RootCA {
				sources = append(sources, source)
			}
		}
	}
	return sources
}
