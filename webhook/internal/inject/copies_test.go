package inject

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	applypatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/webhook/internal/config"
)

func TestTheConfigMapsBesideSlurmConfAreMountedAsCopies(t *testing.T) {
	const (
		main  = "{name: main, configMap: {name: conf}}"
		atEtc = "{name: main, mountPath: /etc/slurm}"
	)
	long := strings.Repeat("a", 240)
	var many, copied []string
	for i := range api.MaxCopies + 1 {
		many, copied = append(many, fmt.Sprintf("{configMap: {name: c%d}}", i)), append(copied, fmt.Sprint("+c", i))
	}
	copied[api.MaxCopies] = copied[api.MaxCopies][1:]
	// want has the ConfigMaps of all volumes, with + for the prefix.
	for name, c := range map[string]struct{ annotations, volumes, mounts, want string }{
		"slurm.config":   {"slurm.config: conf", "", "", "+conf"},
		"the default":    {"", "", "", "+slurm-conf"},
		"no slurm.conf":  {"slurm.config: none", main, atEtc, "conf"},
		"a plain volume": {"", main + ", {name: other, configMap: {name: motd}}", atEtc + ", {name: other, mountPath: /etc/slurm-motd}", "+conf motd"},
		"a projected one": {"", "{name: main, projected: {sources: [{secret: {name: s}}, {configMap: {name: a}}, {configMap: {name: kube-root-ca.crt}}, {configMap: {name: b}}]}}",
			atEtc, "+a kube-root-ca.crt +b"},
		"one below":          {"slurm.config: conf", "{name: lua, configMap: {name: lua}}", "{name: lua, mountPath: /etc/slurm/lua}", "+lua +conf"},
		"one around a file":  {"", main + ", {name: dir, configMap: {name: rest}}", "{name: main, mountPath: /etc/slurm/slurm.conf, subPath: a}, {name: dir, mountPath: /etc/slurm}", "+conf +rest"},
		"in a second volume": {"", main + ", {name: again, configMap: {name: conf}}", atEtc + ", {name: again, mountPath: /opt}", "+conf +conf"},
		"a copy by its name": {"slurm.config: slurmgate-accepted-conf", "", "", "+conf"},
		"a name too long":    {"slurm.config: " + long, "", "", long},
		"past the limit":     {"", "{name: main, projected: {sources: [" + strings.Join(many, ", ") + "]}}", atEtc, strings.Join(copied, " ")},
	} {
		t.Run(name, func(t *testing.T) {
			original, err := yaml.YAMLToJSON(fmt.Appendf(nil, "metadata: {annotations: {slurm.role: controller, %s}}\nspec: {volumes: [%s], containers: [{name: slurm, volumeMounts: [%s]}]}", c.annotations, c.volumes, c.mounts))
			expect.NoError(t, err)
			injected := injectWith(t, original, Scope{Copies: true})
			expect.Equal(t, "the ConfigMaps", configMapNames(t, injected), c.want)
			expect.Equal(t, "those of a clone", configMapNames(t, injectWith(t, injected, Scope{Copies: true})), c.want)
			if !strings.Contains(c.annotations, api.AcceptedPrefix) {
				expect.Equal(t, "those without a relay", configMapNames(t, injectWith(t, original, Scope{})), strings.ReplaceAll(c.want, "+", ""))
			}
		})
	}
}

func injectWith(t *testing.T, pod []byte, scope Scope) []byte {
	t.Helper()
	defaults, err := config.Parse(nil)
	expect.NoError(t, err)
	result, err := Inject(pod, defaults, scope)
	expect.NoError(t, err)
	if len(result.Patch.Operations) == 0 {
		return pod
	}
	patch, err := applypatch.DecodePatch(result.Patch.JSON())
	expect.NoError(t, err)
	pod, err = patch.Apply(pod)
	expect.NoError(t, err)
	return pod
}

func configMapNames(t *testing.T, content []byte) string {
	t.Helper()
	var pod corev1.Pod
	expect.NoError(t, json.Unmarshal(content, &pod))
	var names []string
	for _, volume := range pod.Spec.Volumes {
		for _, source := range kube.ConfigMapsOf(volume.VolumeSource) {
			names = append(names, strings.Replace(source.Name, api.AcceptedPrefix, "+", 1))
		}
	}
	return strings.Join(names, " ")
}
