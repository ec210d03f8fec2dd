package packaging

import (
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/internal/cli"
	"github.com/slurmgate/slurmgate/test/expect"
)

func renderSlurm(t *testing.T, values string) (string, error) {
	file := t.TempDir() + "/values.yaml"
	expect.WriteFile(t, file, values)
	return try(t, checkout, run(t, checkout, "scripts/tool", "helm"), "template", "slurm", "manifests/slurm-chart", "--set=image=slurm", "--values="+file)
}

func TestTheSlurmChartGivesWhatSlurmgateTakesWithoutAWarning(t *testing.T) {
	for name, c := range map[string]struct {
		values       string
		has, doesNot []string
	}{
		"defaults": {"", []string{"PartitionName=worker Nodes=pool-worker", "CgroupPlugin=disabled"}, []string{"kind: Secret", "capabilities", "Resume"}},
		"every switch": {
			`{controller: {backup: true}, accounting: {enabled: true}, rest: {enabled: true}, ssh: {enabled: true}, storage: {home: {size: 1Ti}},
users: [{name: a, uid: 2000001}], ldap: {uri: "ldap://a", base: dc=a}, pools: {burst: {elastic: true}}}`,
			[]string{"a:*:2000001:2000001:", "SlurmctldHost=controller-1(controller-backup)", "ReadWriteMany"}, []string{"pool-worker"},
		},
		"cgroups": {
			"pools: {cpu: {isolation: sys-admin}, gpu: {isolation: runtime, runtimeClassName: w, resources: {limits: {memory: 1Gi, nvidia.com/gpu: 1}}}}",
			[]string{"task/cgroup", "ConstrainDevices=yes", "- SYS_ADMIN", "- BPF", "runtimeClassName: w"}, []string{"disabled"},
		},
		"lines as people type them": {
			`{slurmConf: "\uFEFFdefmempernode = 1\r\n  returntoservice=1\r\nSlurmctldParameters=idle_on_node_suspend\r\n", pools: {a: {elastic: true, partition: default=yes}}}`,
			[]string{"SlurmctldParameters=idle_on_node_suspend\n", "PartitionName=all Nodes=ALL\n"}, []string{"DefMemPerCPU", "ReturnToService=2", `\r`},
		},
		"text stays text": {`{files: {job_submit.lua: "-- {{ .Release.Name }}: 'a'"}, common: {annotations: {a: 1}}}`, []string{"-- {{ .Release.Name }}: 'a'", `a: "1"`}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			output, err := renderSlurm(t, c.values)
			expect.NoError(t, err)
			expect.Contains(t, output, c.has...)
			for _, text := range c.doesNot {
				expect.Equal(t, "whether it has "+text, strings.Contains(output, text), false)
			}
			for _, command := range []string{"inject -f -", "check -"} {
				var stdout, stderr strings.Builder
				code := cli.Run(t.Context(), strings.Fields("slurmgate "+command), strings.NewReader(output), &stdout, &stderr)
				if code != 0 || strings.Contains(stdout.String()+stderr.String(), "warning:") {
					t.Errorf("%s: exit code %d\n%.1000s\n%s", command, code, stdout.String(), stderr.String())
				}
			}
		})
	}
}

func TestTheSlurmChartRefusesMistakes(t *testing.T) {
	for values, want := range map[string]string{
		"pools: {a: {replica: 3}}":                                         "replica",
		"pools: {GPU: {}}":                                                 "GPU",
		"pools: {a: {isolation: runtime}, b: {}}":                          "set isolation to runtime or sys-admin in b too",
		"users: [{name: 'a:0', uid: 2001}]":                                "/users/0/name",
		"users: [{name: a, uid: 2001}, {name: b, uid: 2001}]":              "the uid 2001 twice",
		"prologs: {a: echo}":                                               "/prologs/a",
		"accounting: {database: {host: db}}":                               "passwordSecret",
		"controller: {backup: true, storage: {accessMode: ReadWriteOnce}}": "both controllers can write to",
	} {
		t.Run(want, func(t *testing.T) {
			output, err := renderSlurm(t, values)
			expect.ErrorContains(t, err, "exit status")
			expect.Contains(t, output, want)
		})
	}
}
