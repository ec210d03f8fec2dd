package reconfigure

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/internal/slurm/lint"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestWhatNeedsARestart(t *testing.T) {
	for _, c := range []struct{ was, is, on2205, on2311 string }{
		{"", "KillWait=31\nPartitionName=b", "", ""},
		{"", "SlurmdPort=6818\nauthtype=Auth/Munge\nSlurmUser=root # a\nStateSaveLocation=/var/spool/", "", ""},
		{"SlurmdPort=1", "SlurmdPort=2\r\nSlurmdPort=\"1\"\r\n", "", ""},
		{"SelectTypeParameters=CR_Core,CR_LLN", "SelectTypeParameters=cr_lln,CR_CORE", "", ""},
		{"NodeName=a Feature=x", "NodeName=a Feature=y Weight=2", "", ""},
		{"", "SlurmctldPort=7000\nAuthType=auth/slurm", "AuthType SlurmctldPort", "AuthType SlurmctldPort"},
		{"", "Include test.conf", "SlurmdPort", "SlurmdPort"},
		{"ClusterName=Test", "ClusterName=Test\nInclude %c.conf", "SlurmdPort", "SlurmdPort"},
		{"SlurmctldHost=a", "SlurmctldHost=b\nSlurmctldHost=a", "SlurmctldHost", "SlurmctldHost"},
		{"", "CommunicationParameters=block_null_hash,enableipv6", "CommunicationParameters=EnableIPv6", "CommunicationParameters=EnableIPv6"},
		{"", "SelectType=select/cons_tres", "SelectType", ""},
		{"NodeName=a[1-2]", "NodeName=a[1-3]", "NodeName", ""},
		{"GresTypes=gpu", "", "GresTypes", ""},
		{"", "SlurmctldParameters=enable_configless", "SlurmctldParameters=enable_configless", ""},
	} {
		t.Run(c.is, func(t *testing.T) {
			for release, want := range map[lint.Release]string{2205: c.on2205, 2311: c.on2311} {
				settings := func(text string) map[string]string {
					o, _ := readOutline("/a/slurm.conf", files{"/a/slurm.conf": text, "/a/test.conf": "SlurmdPort=1\nInclude test.conf"}.opener(nil))
					return restartSettings(o, release)
				}
				var names []string
				for _, rule := range changedRules(settings(c.was), settings(c.is), release) {
					names = append(names, rule.name())
				}
				expect.Equal(t, release.String(), strings.Join(names, " "), want)
			}
		})
	}
}

func TestFilesAreLaidOutAsTheKubeletDoes(t *testing.T) {
	var pod corev1.Pod
	expect.NoError(t, yaml.UnmarshalStrict([]byte(`
spec:
  initContainers:
    - name: slurm-workers
      volumeMounts:
        - {name: projected, mountPath: /etc/slurm/}
        - {name: plain, mountPath: /etc/slurm/conf.d}
        - {name: plain, mountPath: /etc/slurm-other}
        - {name: plain, mountPath: /etc/slurm/conf.d/one, subPath: a}
  volumes:
    - {name: plain, configMap: {name: c}}
    - {name: projected, projected: {sources: [{secret: {name: key}}, {configMap: {name: c, items: [{key: a, path: slurm.conf}, {key: none, path: none}]}}]}}`), &pod))
	trimPod(&pod)
	var all []files
	for _, mounted := range mountedConfigMaps(&pod, "/etc/slurm/slurm.conf") {
		all = append(all, mounted.layOut(&corev1.ConfigMap{Data: map[string]string{"a": "1"}, BinaryData: map[string][]byte{"b": []byte("2")}}))
	}
	expect.Equal(t, "the files", fmt.Sprint(all), "[map[/etc/slurm/slurm.conf:1] map[/etc/slurm/conf.d/a:1 /etc/slurm/conf.d/b:2]]")
}
