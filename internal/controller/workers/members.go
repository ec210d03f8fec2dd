package workers

import (
	"context"
	"encoding/json"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// A namespace can have several Slurm clusters. This file collects the evidence, and package lifecycle judges it.

// origin is where a Pod's gate looks for its cluster. It is the path of slurm.conf, the ConfigMaps
// that the gate mounts, and the controllers that it is told of, with a space between each two.
type origin string

// originKey holds the origin of a Pod in the cache. It is no valid annotation, so no Pod comes with it.
const originKey = " origin"

func originOf(pod *corev1.Pod) origin {
	if known, trimmed := pod.Annotations[originKey]; trimmed {
		return origin(known)
	}
	var file, controllers string
	var configMaps []string
	for _, gate := range pod.Spec.InitContainers {
		if gate.Name != api.GateName {
			continue
		}
		for _, arg := range slices.Concat(gate.Command, gate.Args) {
			switch flag, value, _ := strings.Cut(arg, "="); flag {
			case "--config":
				file = path.Base(value)
			case "--controller":
				controllers = value
			}
		}
		for _, volume := range pod.Spec.Volumes {
			if slices.ContainsFunc(gate.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name }) {
				configMaps = append(configMaps, configMapsOf(volume.VolumeSource)...)
			}
		}
	}
	return origin(strings.Join([]string{strings.ReplaceAll(file, " ", ""), strings.Join(configMaps, ","), controllers}, " "))
}

func configMapsOf(source corev1.VolumeSource) (names []string) {
	if source.ConfigMap != nil {
		return []string{source.ConfigMap.Name}
	}
	if source.Projected != nil {
		for _, projection := range source.Projected.Sources {
			if projection.ConfigMap != nil {
				names = append(names, projection.ConfigMap.Name)
			}
		}
	}
	return names
}

// named is the cluster that an origin names, and when that was read.
type named struct {
	cluster string
	at      time.Time
}

// clusterOf returns the ClusterName of an origin. It is empty if that is not known.
func (r *reconciler) clusterOf(ctx context.Context, o origin, now time.Time) (string, error) {
	trusted := trustFor
	if r.origins[o].cluster == "" {
		trusted = recheckAfter
	}
	if known, read := r.origins[o]; read && now.Sub(known.at) < trusted {
		return known.cluster, nil
	}
	parts := strings.SplitN(string(o), " ", 3)
	files := map[string]string{}
	for _, name := range slurm.SplitList(parts[1]) {
		var configMap corev1.ConfigMap
		if err := r.live.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: name}, &configMap); client.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
			return "", err
		}
		for key, content := range configMap.Data {
			files[key] = content
		}
	}
	cluster := conf.ParseForLabels("/"+parts[0], func(file string) (io.ReadCloser, error) {
		if content, found := files[path.Base(file)]; found {
			return io.NopCloser(strings.NewReader(content)), nil
		}
		return nil, fs.ErrNotExist
	}).Cluster
	if cluster == "" && r.isOwnHost(parts[2]) {
		cluster = r.settings.ClusterName
	}
	r.origins[o] = named{cluster, now}
	return cluster, nil
}

// isOwnHost reports whether a list of controllers names this cluster's slurmctld. A Service of another name may lead to it too.
func (r *reconciler) isOwnHost(controllers string) bool {
	endpoints, _ := slurm.ParseEndpoints(controllers) // The webhook has written the list.
	return slices.ContainsFunc(endpoints, func(e slurm.Endpoint) bool {
		return slices.ContainsFunc(slurm.SplitList(r.settings.Hosts), func(own string) bool {
			// Either name may have more of the domain.
			return strings.HasPrefix(own+".", e.Host+".") || strings.HasPrefix(e.Host+".", own+".")
		})
	})
}

// reportOf is zero for a Pod that has had none.
func reportOf(pod *corev1.Pod) (report api.WorkerReport) {
	_ = json.Unmarshal([]byte(pod.Annotations[api.ReportAnnotation]), &report) // Text that is no report is replaced.
	return report
}

// modelPods returns the namespace's workers as package lifecycle needs them.
func (r *reconciler) modelPods(ctx context.Context, s *snapshot) ([]lifecycle.Pod, error) {
	all := make([]lifecycle.Pod, len(s.pods))
	s.shapes = map[string]slurm.Shape{}
	for i := range s.pods {
		pod := &s.pods[i]
		configured, err := r.clusterOf(ctx, originOf(pod), s.now)
		if err != nil {
			return nil, err
		}
		all[i] = kube.WorkerPod(pod, s.now)
		all[i].Cluster = lifecycle.Affiliation{Configured: configured, Reported: reportOf(pod).Cluster}
		if leaving, known := s.leaving[pod.Spec.NodeName]; known {
			all[i].Cordon = map[bool]lifecycle.Cordon{false: lifecycle.Schedulable, true: lifecycle.Cordoned}[leaving]
		}
		if s.addHealth(&all[i], pod); all[i].Elastic {
			r.addElastic(&all[i], pod, s)
		}
	}
	return all, nil
}
