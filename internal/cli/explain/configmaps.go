package explain

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// gateConfigMap is a ConfigMap that a Pod's gate mounts.
type gateConfigMap struct {
	corev1.ConfigMapProjection
	volume string
	// sourceName is the ConfigMap that users edit. It is Name, unless the Pod mounts a copy.
	sourceName string
	// These are nil if they do not exist.
	source, mounted *corev1.ConfigMap
}

// gateConfigMaps leaves out those that the user may not read.
func (e *Explainer) gateConfigMaps(ctx context.Context, pod *corev1.Pod) (all []gateConfigMap) {
	gate := slices.IndexFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == api.GateName })
	for _, volume := range pod.Spec.Volumes {
		if gate < 0 || !slices.ContainsFunc(pod.Spec.InitContainers[gate].VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name }) {
			continue
		}
		for _, projection := range kube.ConfigMapsOf(volume.VolumeSource) {
			name, _ := api.SourceName(projection.Name)
			source, sourceKnown := e.configMap(ctx, name)
			mounted, mountedKnown := e.configMap(ctx, projection.Name)
			if sourceKnown && mountedKnown && name != api.RootCA {
				all = append(all, gateConfigMap{projection, volume.Name, name, source, mounted})
			}
		}
	}
	return all
}

// configMap reads a ConfigMap once, for all of a workload's Pods. It is nil if it does not exist, or is not known.
func (e *Explainer) configMap(ctx context.Context, name string) (_ *corev1.ConfigMap, known bool) {
	if configMap, read := e.configMaps[name]; read {
		return configMap, true
	}
	configMap, err := e.Client.CoreV1().ConfigMaps(e.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		configMap = nil
	} else if err != nil {
		return nil, false
	}
	if e.configMaps == nil {
		e.configMaps = map[string]*corev1.ConfigMap{}
	}
	e.configMaps[name] = configMap
	return configMap, true
}

// isBehind reports whether the source has other files than the copy.
func (c gateConfigMap) isBehind() bool {
	if c.source == nil || c.mounted == nil {
		return c.source != nil
	}
	source, mounted := maps.Clone(c.source.Data), maps.Clone(c.mounted.Data)
	delete(source, api.VersionFile)
	delete(mounted, api.VersionFile)
	return !maps.Equal(source, mounted) || !maps.EqualFunc(c.source.BinaryData, c.mounted.BinaryData, bytes.Equal)
}

func (c gateConfigMap) isKept() bool {
	return c.mounted != nil && metav1.HasAnnotation(c.mounted.ObjectMeta, api.KeptAnnotation)
}

// checkConfigMaps says why the gate lacks a file, or has a bad one.
func (e *Explainer) checkConfigMaps(ctx context.Context, pod *corev1.Pod, reason api.Reason, f *Finding) {
	switch reason.Cause {
	case api.NotReady:
		f.Fix = "set the key ready to true, once the configuration is complete"
	case api.Unreadable:
		f.Fix = "let the gate's user read it: set the Slurm container's runAsUser to the file's owner, and recreate the Pod"
		return
	case api.Missing:
		f.Fix = "add that file to the configuration's volume; if the Slurm container writes or fetches it, set " + annotations.Config + ": none and " + annotations.Controller
	}
	for _, c := range e.gateConfigMaps(ctx, pod) {
		switch {
		case c.source == nil && c.mounted != nil:
			f.Details = append(f.Details, "the ConfigMap "+c.sourceName+" was deleted, so the Pod has its last accepted files")
			f.Fix = "create the ConfigMap " + c.sourceName + " again, with good files"
		case reason.Cause != api.Missing:
		case c.source == nil:
			e.missingSource(pod, c, f)
		default:
			keys := slices.Sorted(maps.Keys(c.source.Data))
			f.Details = append(f.Details, fmt.Sprintf("the ConfigMap %s has the keys [%s]", c.sourceName, strings.Join(keys, ", ")))
			if !c.isBehind() && len(c.Items) == 0 && slices.Contains(keys, path.Base(reason.Target)) {
				f.Fix = "none: it has the file, which reaches the Pod within 90 s, and with the relay at once"
				if problem := e.relayProblems(ctx); len(problem) > 0 {
					f.Reason, f.Details, f.Fix = RelayDown, append(f.Details, problem...), "slurmgate doctor; without the relay the file takes up to 90 s to reach the Pod"
				}
			}
		}
	}
	e.checkCopies(ctx, pod, f)
}

// checkUnmounted is for a Pod whose volumes the kubelet cannot mount. Its message names a copy, which is not for the user to create.
func (e *Explainer) checkUnmounted(ctx context.Context, pod *corev1.Pod, f *Finding) {
	for _, c := range e.gateConfigMaps(ctx, pod) {
		switch {
		case c.Name == c.sourceName || !strings.Contains(f.Message, strconv.Quote(c.volume)):
		case c.source == nil && c.mounted == nil && (c.Optional == nil || !*c.Optional):
			f.Details = append(f.Details, "the ConfigMap "+c.sourceName+" does not exist, so the relay cannot make its copy "+c.Name)
			f.Fix = "create the ConfigMap " + c.sourceName + "; the kubelet tries again within two minutes"
		case c.isBehind():
			e.explainCopy(ctx, pod, c, f)
		}
	}
}

func (e *Explainer) missingSource(pod *corev1.Pod, c gateConfigMap, f *Finding) {
	f.Details, f.Fix = append(f.Details, "the ConfigMap "+c.sourceName+" does not exist"), e.command("create configmap %s --from-file=slurm.conf", c.sourceName)
	if strings.TrimSpace(pod.Annotations[annotations.Config]) == "" && strings.HasPrefix(c.volume, "slurmgate-config") {
		f.Details = append(f.Details, "it is the default, for a Pod that shows no slurm.conf; name another in "+annotations.Config+
			", put the path of a mounted one into SLURM_CONF in env, or set "+annotations.Config+": none and "+annotations.Controller)
	}
}

// checkCopies says why the Pod's files are not those that the user has applied, if they are not.
func (e *Explainer) checkCopies(ctx context.Context, pod *corev1.Pod, f *Finding) {
	all := e.gateConfigMaps(ctx, pod)
	if i := slices.IndexFunc(all, gateConfigMap.isBehind); i >= 0 {
		e.explainCopy(ctx, pod, all[i], f)
	}
}

// explainCopy is for a copy that is behind its source.
func (e *Explainer) explainCopy(ctx context.Context, pod *corev1.Pod, c gateConfigMap, f *Finding) {
	f.Details = append(f.Details, fmt.Sprintf("the Pod mounts %s, which does not have the files that the ConfigMap %s has now", c.Name, c.sourceName))
	lastResort := "as a last resort, which skips all checks, " + e.command("delete configmap %s", c.Name)
	switch {
	case c.isKept() && kube.Reconfigures(pod):
		f.Details = append(f.Details, "only the worker controller changes that copy, and it starts after this gate")
		f.Fix = e.command("delete pod %s", pod.Name) + ", since a new Pod looks at the edit before its gate; " + lastResort
	case c.isKept():
		f.Reason, f.Details = EditNotAccepted, append(f.Details, e.waitingEdit(ctx, pod))
		f.Fix = e.command("events --for configmap/%s", c.sourceName) + " shows what the edit waits for; " + lastResort
		if status.HasRole(pod, slurm.Controller) {
			f.Details = append(f.Details, "the relay takes the copy back unless another Pod has "+annotations.Reconfigure)
		}
	default:
		f.Reason, f.Fix = RelayDown, "slurmgate doctor; the Pod starts by itself once the relay has written the copy"
		problems := e.relayProblems(ctx)
		refused := e.events().Last(ctx, func(o corev1.ObjectReference) bool { return o.UID == c.source.UID }, string(api.CopyFailed)).Message
		if len(problems) == 0 && refused != "" {
			problems, f.Fix = []string{refused}, "allow the copy, which counts as one more ConfigMap; the relay tries again within 10 s"
		}
		f.Details = append(f.Details, problems...)
	}
}

// waitingEdit returns what the worker controller says about the edit. It writes that only on the copy that has slurm.conf.
func (e *Explainer) waitingEdit(ctx context.Context, pod *corev1.Pod) string {
	for _, c := range e.gateConfigMaps(ctx, pod) {
		var config api.ConfigStatus
		if c.isKept() && json.Unmarshal([]byte(c.mounted.Annotations[api.ConfigStatusAnnotation]), &config) == nil && config.Waiting.Reason != "" {
			return fmt.Sprintf("the worker controller holds the edit (%s): %s", config.Waiting.Reason, config.Waiting.Message)
		}
	}
	return "the worker controller has not looked at the edit yet; slurmgate status shows whether it is active"
}
