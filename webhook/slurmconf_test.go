package webhook_test

import (
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

// mounting returns a spec whose one container has these fields, beside some volumes.
func mounting(fields string) string {
	return "containers: [{name: main, " + fields + `}]
volumes:
- {name: cm, configMap: {name: own}}
- {name: keys, secret: {secretName: keys}}
- {name: share, nfs: {server: nfs.invalid, path: /}}
- {name: tmp, emptyDir: {}}`
}

func TestFindingSlurmConf(t *testing.T) {
	const (
		whole = "volumeMounts: [{name: cm, mountPath: /etc/slurm/}]"
		ours  = "slurmgate-config:/etc/slurm"
		std   = "--config=/etc/slurm/slurm.conf "
	)
	const bin = "slurmgate-bin:/slurmgate/bin"
	for _, c := range []struct{ name, annotations, fields, args, gateMounts, addedMount, warning string }{
		{name: "none", annotations: "config=NONE; controller=a,b:7", fields: whole, args: "--controller=a,b:7"},
		{name: "accounting", annotations: "role=accounting", fields: whole, args: "--install=/slurmgate/bin", gateMounts: bin, addedMount: bin},
		{name: "only a controller", annotations: "controller=a", args: "--controller=a"},
		{name: "a named ConfigMap", annotations: "config=c", args: std + "--mount=/etc/slurm", gateMounts: ours, addedMount: ours},
		{name: "nothing", args: std + "--mount=/etc/slurm", gateMounts: ours, addedMount: ours, warning: "the ConfigMap slurm-conf is mounted"},
		{name: "the directory", fields: whole, args: std + "--mount=/etc/slurm", gateMounts: "cm:/etc/slurm"},
		{name: "a mount beats a controller", annotations: "controller=a", fields: whole, args: std + "--mount=/etc/slurm --controller=a", gateMounts: "cm:/etc/slurm"},
		{
			name: "Debian's old directory", fields: "volumeMounts: [{name: cm, mountPath: /etc/slurm-llnl}]",
			args: "--config=/etc/slurm-llnl/slurm.conf --mount=/etc/slurm-llnl", gateMounts: "cm:/etc/slurm-llnl",
		},
		{
			name: "SLURM_CONF on a share", fields: "env: [{name: SLURM_CONF, value: /site/etc/a.conf}], volumeMounts: [{name: share, mountPath: /site}, {name: cm, mountPath: /etc/slurm}]",
			args: "--config=/site/etc/a.conf --mount=/site", gateMounts: "share:/site", warning: "if it is main that writes /site/etc/a.conf",
		},
		{
			name: "files by subPath", fields: `volumeMounts: [{name: keys, mountPath: /etc/slurm/db.conf, subPath: db},
				{name: cm, mountPath: /etc/slurm/slurm.conf, subPath: prod.conf}, {name: cm, mountPath: /etc/slurm/gres.conf, subPath: gres.conf}]`,
			args: "--config=/etc/slurm/prod.conf --mount=/etc/slurm/slurm.conf=/etc/slurm/prod.conf " +
				"--mount=/etc/slurm/db.conf=/slurmgate/volumes/keys/db --mount=/etc/slurm/gres.conf",
			gateMounts: "cm:/etc/slurm keys:/slurmgate/volumes/keys",
		},
		{
			name: "a directory by subPath", fields: "volumeMounts: [{name: share, mountPath: /etc/slurm, subPath: lab, readOnly: true}]",
			args: "--config=/etc/slurm/lab/slurm.conf --mount=/etc/slurm=/etc/slurm/lab", gateMounts: "share:/etc/slurm",
		},
		{
			name: "an emptyDir that nothing fills", fields: "volumeMounts: [{name: tmp, mountPath: /etc/slurm}]",
			args: std + "--mount=/etc/slurm", gateMounts: "tmp:/etc/slurm", warning: "no init container writes the volume tmp",
		},
		{
			name: "a name, and a mount of its own", annotations: "config=c", fields: whole,
			args: std + "--mount=/etc/slurm", gateMounts: ours, warning: "keeps its own mount",
		},
		{
			name: "a name, and a directory below", annotations: "config=c", fields: "volumeMounts: [{name: keys, mountPath: /etc/slurm/keys}]",
			args:       std + "--mount=/etc/slurm --mount=/etc/slurm/keys=/slurmgate/volumes/keys",
			gateMounts: ours + " keys:/slurmgate/volumes/keys", addedMount: ours,
		},
		{
			name: "a name, and a file below", annotations: "config=c", fields: "volumeMounts: [{name: keys, mountPath: /etc/slurm/jwt.key, subPath: jwt}]",
			args:       std + "--mount=/etc/slurm --mount=/etc/slurm/jwt.key=/slurmgate/volumes/keys/jwt --copy-config=/slurmgate/config-copy",
			gateMounts: ours + " keys:/slurmgate/volumes/keys slurmgate-config-copy:/slurmgate/config-copy", addedMount: "slurmgate-config-copy:/etc/slurm",
			warning: "gets a copy of the ConfigMap c, which no edit reaches",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := inject(t, pod(t, strings.TrimSuffix("role=rest; "+c.annotations, "; "), mounting(strings.ReplaceAll(c.fields, "\t", " "))), "")
			expect.Equal(t, "the result", strings.Join(got.gate().Args[2:], " "), c.args)
			expect.Equal(t, "the result", mounts(got.gate()), c.gateMounts)
			main := got.Spec.Containers[0]
			main.VolumeMounts = main.VolumeMounts[strings.Count(c.fields, "mountPath"):]
			expect.Equal(t, "the result", mounts(main), c.addedMount)
			if expect.Contains(t, got.warnings, c.warning); c.warning == "" {
				expect.Equal(t, "the result", got.warnings, "")
			}
		})
	}
}

func TestAPathThatTheGateCannotTakeIsDenied(t *testing.T) {
	for fields, want := range map[string]string{
		`volumeMounts: [{name: share, mountPath: /etc/slurm, subPathExpr: "$(SITE)"}]`:                  "cannot follow a subPathExpr",
		`env: [{name: SLURM_CONF, value: "/c/a;reboot"}], volumeMounts: [{name: share, mountPath: /c}]`: "is not an absolute path of letters",
	} {
		expect.Contains(t, denial(t, pod(t, "role=login", mounting(fields)), ""), want, "slurm.config: none")
	}
}

func TestOnlyAWholeConfigMapThatDoesNotSayBecomesOptional(t *testing.T) {
	const main = "containers: [{name: main, volumeMounts: [{name: v, mountPath: /etc/slurm}]}]\n"
	for spec, want := range map[string]string{
		"volumes: [{name: v, configMap: {name: c}}]":                                                                                 "true",
		"volumes: [{name: v, configMap: {name: c, optional: false}}]":                                                                "false",
		"volumes: [{name: v, configMap: {name: c, items: [{key: a, path: b}]}}]":                                                     "null",
		"volumes: [{name: v, configMap: {name: c}}]\ninitContainers: [{name: istio-init, volumeMounts: [{name: v, mountPath: /x}]}]": "null",
	} {
		same(t, inject(t, pod(t, "role=login", main+spec), "").Spec.Volumes[0].ConfigMap.Optional, want)
	}
}

func TestTheSlurmContainerDecides(t *testing.T) {
	got := inject(t, pod(t, "role=rest; container=SLURM", `
containers:
- {name: logs, volumeMounts: [{name: a, mountPath: /etc/slurm}]}
- {name: slurm, volumeMounts: [{name: b, mountPath: /etc/slurm}], securityContext: {runAsUser: 990}}`), "")
	expect.Equal(t, "the result", mounts(got.gate()), "b:/etc/slurm")
	same(t, got.gate().SecurityContext.RunAsUser, "990")
}

func TestATakenVolumeNameIsAvoided(t *testing.T) {
	got := inject(t, pod(t, "role=rest; config=c", plain+"\nvolumes: [{name: slurmgate-config, emptyDir: {}}]"), "")
	expect.Equal(t, "the result", mounts(got.gate()), "slurmgate-config-2:/etc/slurm")
}
