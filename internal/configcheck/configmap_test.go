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
		"off":                 {configMap("off", lint.MainFile, "junk"), false, "{<nil> []}"},
		"an unknown mode":     {configMap("true", lint.MainFile, head+"KilWait=1"), false, `"true" is not strict, warn or "off"`},
		"no slurm.conf":       {configMap("", "gres.conf", "junk"), false, "{<nil> []}"},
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
			expect.Equal(t, "refused", verdict.Refusal != nil, c.refused)
			expect.Contains(t, fmt.Sprint(verdict), c.want)
		})
	}
}

func TestAnEditThatAddsAnErrorUnderRunningPodsIsRefused(t *testing.T) {
	const bad, worse, silent = head + "KilWait=1\n", head + "MaxJobCont=1\nKilWait=1\n", "{<nil> []}"
	const later = "NodeName=n1\n" + head + "TLSType=tls/none"
	main := func(mode, content string) *corev1.ConfigMap { return configMap(mode, lint.MainFile, content) }
	named := func(name string) *corev1.ConfigMap {
		c := main("strict", bad)
		c.Name = name
		return c
	}
	none, good, waiting, running := configMap(""), main("", head), Use{Mounted: true}, Use{Mounted: true, Running: true}
	on := func(release string) Use { return Use{true, true, release} }
	for name, c := range map[string]struct {
		old, now *corev1.ConfigMap
		use      Use
		refused  bool
		want     string
	}{
		"a new error":              {good, main("", bad), running, true, `slurm.conf:4: no Slurm release has the key "KilWait" (did you mean "KillWait"?)`},
		"the way out":              {good, main("", bad), running, true, "slurm.check: warn"},
		"created again":            {none, main("", bad), running, true, "KilWait"},
		"no Pod":                   {good, main("", bad), Use{}, false, "KilWait"},
		"Pods at their gate":       {good, main("", bad), waiting, false, "KilWait"},
		"warn":                     {good, main(" Warn", bad), running, false, "KilWait"},
		"off":                      {good, main("off", bad), running, false, silent},
		"an unknown mode":          {good, main("false", bad), running, true, "has no effect"},
		"an old error that moves":  {main("", bad), main("", "# A comment.\r\n"+bad), running, false, "slurm.conf:5"},
		"one of two mended":        {main("", worse), main("", bad), running, false, "KilWait"},
		"a second error":           {main("", bad), main("", worse), running, true, `"MaxJobCount"?)` + "\nRunning"},
		"an old error, and strict": {main("strict", worse), main("strict", bad), running, true, "is strict"},
		"only warn is removed":     {main("warn", bad), main("", bad), running, false, "KilWait"},
		"a word that stops nobody": {good, main("", head+"SchedulerParameters=bf_contineu"), running, false, "bf_continue"},
		"a key of a later release": {good, main("", later), on("22.05"), true, "refused for Slurm 22.05"},
		"the same on that release": {good, main("", later), on("26.05"), false, silent},
		"an unreadable release":    {good, main("", later), on("new"), false, silent},
		"slurm.conf is removed":    {good, configMap("", "slurm.cnf", head), running, true, "slurm.conf: the edit removes this key"},
		"the same without Pods":    {good, configMap("", "slurm.cnf", head), Use{}, false, silent},
		"cgroup.conf alone":        {none, configMap("", "cgroup.conf", "ConstrainCore=yes"), running, true, "cgroup.conf:1"},
		"a good one":               {none, configMap("", "cgroup.conf", "ConstrainCores=yes"), running, false, silent},
		"another program's file":   {none, configMap("", "topology.yaml", "zones: ["), Use{}, false, silent},
		"an accepted copy":         {good, named("slurmgate-accepted-a"), running, false, silent},
		"a previous copy":          {good, named("slurmgate-previous-a"), running, false, silent},
	} {
		t.Run(name, func(t *testing.T) {
			verdict := AdmitEdit(c.old, c.now, c.use)
			expect.Equal(t, "refused", verdict.Refusal != nil, c.refused)
			expect.Contains(t, fmt.Sprint(verdict), c.want)
		})
	}
}
