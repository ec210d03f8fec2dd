package report

import (
	"cmp"
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/yaml"
)

// autoscalerConfigMap is the default of the autoscaler's --status-config-map-name.
const autoscalerConfigMap = "cluster-autoscaler-status"

// autoscalerStatus is the part of the autoscaler's status that shows a back-off. It is YAML since 1.30.
type autoscalerStatus struct {
	Time       string `json:"time"`
	NodeGroups []struct {
		Name    string `json:"name"`
		ScaleUp struct {
			Status      string `json:"status"`
			BackoffInfo struct {
				ErrorMessage string `json:"errorMessage"`
			} `json:"backoffInfo"`
		} `json:"scaleUp"`
	} `json:"nodeGroups"`
}

// BackOffs returns the autoscaler's reason for each pool that it has backed off, by name. It tells no provider
// of that, so this reads its own status: in slurmgate's namespace, or in the default of its --namespace.
func BackOffs(ctx context.Context, core typedcorev1.ConfigMapsGetter, namespace string) (reasons map[string]string, err error) {
	for _, namespace := range []string{namespace, metav1.NamespaceSystem} {
		if reasons, err = backOffsIn(ctx, core.ConfigMaps(namespace)); err == nil {
			break
		}
	}
	return reasons, err
}

func backOffsIn(ctx context.Context, configMaps typedcorev1.ConfigMapInterface) (map[string]string, error) {
	stored, err := configMaps.Get(ctx, autoscalerConfigMap, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	var status autoscalerStatus
	if err := yaml.Unmarshal([]byte(stored.Data["status"]), &status); err != nil {
		return nil, fmt.Errorf("the ConfigMap %s is not in the format of Cluster Autoscaler 1.30 or later", autoscalerConfigMap)
	}
	if written, err := time.Parse("2006-01-02 15:04:05.999999999 -0700 MST", status.Time); err != nil || time.Since(written) > staleAfter {
		return nil, fmt.Errorf("the ConfigMap %s is out of date", autoscalerConfigMap)
	}
	reasons := map[string]string{}
	for _, group := range status.NodeGroups {
		if group.ScaleUp.Status == "Backoff" {
			reasons[group.Name] = fmt.Sprintf("%.400s", cmp.Or(group.ScaleUp.BackoffInfo.ErrorMessage, "a scale-up has failed"))
		}
	}
	return reasons, nil
}
