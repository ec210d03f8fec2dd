package configcheck

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/slurm/lint"
	"github.com/slurmgate/slurmgate/test/expect"
)

// head is a good file of three lines.
const head = "ClusterName=lab\nSlurmctldHost=ctl\nPartitionName=all Nodes=ALL\n"

func configMap(mode string, files ...string) *corev1.ConfigMap {
	c := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"slurm.check": mode}}, Data: map[string]string{}}
	for pair := range slices.Chunk(files, 2) {
		c.Data[pair[0]] = pair[1]
	}
	return c
}

func TestStrictRefusesMistakesButNotDoubts(t *testing.T) {
	for name, c := range map[string]struct {
		configMap *corev1.ConfigMap
		refused   bool
		want      string
	}{
		"no mode":             {configMap("", lint.MainFile, head+"KilWait=1"), false, "slurm.conf:4: no Slurm release"},
		"strict, as typed":    {configMap(" Strict\n", lint.MainFile, head+"KilWait=1"), true, "slurm.conf:4: no Slurm release"},
		"off":                 {configMap("off", lint.MainFile, "junk"), false, "{[] false []}"},
		"an unknown mode":     {configMap("true", lint.MainFile, head+"KilWait=1"), false, `"true" is neither strict nor "off"`},
		"no slurm.conf":       {configMap("strict", "gres.conf", "junk"), false, "{[] false []}"},
		"a worker's plugin":   {configMap("strict", lint.MainFile, head+"TaskPlugin=task/afinity"), true, "task/affinity"},
		"a site's plugin":     {configMap("strict", lint.MainFile, head+"JobSubmitPlugins=our_site"), false, "our_site"},
		"an included key":     {configMap("strict", lint.MainFile, head+"Include /etc/slurm/x", "x", "\nKilWait=1"), true, "/etc/slurm/x:2: "},
		"another volume":      {configMap("strict", lint.MainFile, "Include secret.conf\nPartitionName=p Nodes=a"), false, "is not in this ConfigMap"},
		"a namesake":          {configMap("strict", lint.MainFile, head+"Include /shared/slurm.conf"), false, "is not in this ConfigMap"},
		"a cycle":             {configMap("strict", lint.MainFile, head+"Include x", "x", "Include x"), true, "include cycle"},
		"a control character": {configMap("", lint.MainFile, head+"NodeName=a\nInclude \x01/x", "x", "y"), false, "\ufffd/x:1"},
	} {
		t.Run(name, func(t *testing.T) {
			verdict := Admit(c.configMap)
			expect.Equal(t, "refused", verdict.Refusal() != nil, c.refused)
			expect.Contains(t, fmt.Sprint(verdict), c.want)
		})
	}
}
