package webhook_test

import (
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/webhook"
)

// withTemplate returns a configuration with the template "t".
func withTemplate(containers string) string {
	return "templates:\n  t:\n    image: busybox:1\n    containers: |\n      " + strings.ReplaceAll(containers, "\n", "\n      ") + "\n"
}

func TestABadConfigIsRefusedWithItsPlace(t *testing.T) {
	for config, want := range map[string]string{
		"imag: a":                                                 `unknown field "imag"`,
		"Image: a":                                                `unknown field "Image"`,
		"roles: {worker: {selector: {}}}":                         `unknown field "roles.worker.selector"`,
		"image: a\nimage: b":                                      `line 2: key "image" already set`,
		"image: a\n---\ntimeout: 1":                               "line 3: a second document begins",
		"---\n\nimage: a\n\tb: c":                                 "line 4:",
		"version: 2\nnovelty: x":                                  "this release reads version 1, not 2",
		"image: A B":                                              `image: "A B" is not an image`,
		"imagePullPolicy: Sometimes":                              "use Always, IfNotPresent, Never",
		"imagePullSecrets: [cred]":                                "imagePullSecrets has a string where it needs a mapping",
		"imagePullSecrets: [{name: A}]":                           "cannot be a Secret's name",
		"workerController: {image: A B}":                          `workerController.image: "A B" is not an image`,
		"workerController: {imag: a}":                             `unknown field "workerController.imag"`,
		"workerController: {resources: {limits: {mem: 1}}}":       "workerController.resources",
		"timeout: soon":                                           `timeout: "soon" is not a time limit`,
		"masterAddr: a;b":                                         "masterAddr",
		"maxTries: -1":                                            "maxTries",
		"resources: {limits: {mem: 1}}":                           `"mem" is not cpu`,
		"resources: {limits: {cpu: lots}}":                        "quantities must match",
		"resources: {requests: {cpu: 2}, limits: {cpu: 1}}":       "above its limit",
		"roles: {chef: {}}":                                       `roles: "chef" is not a role`,
		"roles: {worker: {}, slurmd: {}}":                         "worker is there twice",
		"roles: {login: {nodeSelector: {a: true}}}":               "put the value in quotes",
		"roles: {login: {nodeSelector: {a: b c}}}":                "roles.login.nodeSelector: a=b c is not a label",
		"roles: {login: {tolerations: [{effect: Never}]}}":        "roles.login.tolerations: item 1: effect",
		"roles: {login: {tolerations: [{value: a}]}}":             "must be Exists",
		"templates: {a b: {}}":                                    "templates.a b: a name",
		withTemplate("{{ range 999999999 }}# a comment{{ end }}"): "over 256 KiB",
		withTemplate("{{ range 999999999 }}{{ end }}"):            "over 100,000 steps",
		withTemplate("{{ with 1 }}{{ range 99999 }}{{ range 99999 }}{{ end }}{{ end }}{{ end }}"): "over 100,000 steps",
		withTemplate("{{ if }}"):                                                           "templates.t: template: t:1: missing value",
		withTemplate("- {{ .Nope }}"):                                                      "can't evaluate field Nope",
		withTemplate("name: init-slurm"):                                                   "has a mapping where it needs a list",
		withTemplate("- {name: wait, image: a}"):                                           "no container is named init-slurm",
		withTemplate("- {name: init-slurm}"):                                               "has no image",
		withTemplate("- {name: init-slurm, image: a, comand: []}"):                         `unknown field "[0].comand"`,
		withTemplate(`- {name: init-slurm, image: a{{ if eq .Role "rest" }}, x{{ end }}}`): "for the role rest",
	} {
		_, err := webhook.ParseConfig([]byte(config))
		expect.ErrorContains(t, err, want)
	}
}

func TestAConfigAsPeopleSaveIt(t *testing.T) {
	for _, config := range []string{
		"image: gate:2",
		"\ufeff# ours\r\n---\r\nimage: gate:2  \r\n---\r\n",
		"---\n---\nimage: ' gate:2 '\nroles:\ntemplates:\n...\n",
		"{\n\t\"image\": \"gate:2\"\n}",
		"\xff\xfei\x00m\x00a\x00g\x00e\x00:\x00 \x00g\x00a\x00t\x00e\x00:\x002\x00",
	} {
		expect.Equal(t, "the result", inject(t, pod(t, "role=login", plain), config).gate().Image, "gate:2")
	}
}

const polling = `- name: init-slurm
  image: {{ .InitContainerImage }}
  command: [sh, -c, "for i in $(seq {{ .MaxTries }}); do nslookup {{ .MasterAddr }} && exit; done; exit 1"]
  env:
  - name: HOST
    value: {{ .MasterAddr }}
{{- if and .ConfigFile (eq .Role "worker") }}
- {name: show, image: a, args: [{{ .ConfigDir }}]}
{{- end }}`

func TestATemplateHasItsOwnImageAndSeesThePod(t *testing.T) {
	got := inject(t, pod(t, "role=worker; template=T; config=c; controller=a:7,b", plain), "maxTries: 3\n"+withTemplate(polling))
	expect.Equal(t, "the result", got.initNames(), "init-slurm show")
	expect.Equal(t, "the result", got.gate().Image, "busybox:1")
	expect.Equal(t, "the result", got.gate().Command[2], "for i in $(seq 3); do nslookup a && exit; done; exit 1")
	same(t, got.Spec.InitContainers[1].Args, "[/etc/slurm]")
	expect.Equal(t, "the result", mounts(got.Spec.InitContainers[1]), "slurmgate-config:/etc/slurm")
	// That image runs as root, which the Pod allows.
	same(t, got.gate().SecurityContext.RunAsNonRoot, "null")
}

func TestAPodsTextStaysTextInATemplate(t *testing.T) {
	for _, host := range []string{"no", "null", "010", "1e3", "::", "fd00::", "slurmgateText41End"} {
		expect.Equal(t, "the result", inject(t, pod(t, "role=login; template=t; controller="+host, plain), withTemplate(polling)).gate().Env[0].Value, host)
	}
}

func TestMasterAddrNeedsAnAnnotationOrADefault(t *testing.T) {
	original := pod(t, "role=login; template=t; config=c", plain)
	expect.Contains(t, denial(t, original, withTemplate(polling)), "the template t: it uses .MasterAddr; set the annotation slurm.controller")
	expect.Equal(t, "the result", inject(t, original, "masterAddr: ctl\n"+withTemplate(polling)).gate().Env[0].Value, "ctl")
}

func TestACopyNeedsATemplateThatRunsTheGate(t *testing.T) {
	original := pod(t, "role=login; template=t; controller=c; commands-image=a; commands-dir=/opt/a", plain)
	expect.Contains(t, denial(t, original, withTemplate(polling)), "needed by slurm.commands-image")
	ranging := "- name: init-slurm\n  image: a\n  args:\n{{- range .GateArgs }}\n  - {{ . }}\n{{- end }}"
	expect.Equal(t, "the result", inject(t, original, withTemplate(ranging)).gateArgs(), "wait --role=login --controller=c --install=/slurmgate/bin")
}

func FuzzParseConfig(f *testing.F) {
	f.Add(withTemplate(polling))
	f.Add("timeout: 5\nroles: {worker: {tolerations: [{operator: Exists}]}}")
	f.Fuzz(func(t *testing.T, text string) {
		if config, err := webhook.ParseConfig([]byte(text)); (config == nil) == (err == nil) {
			t.Fatalf("got %v and %v", config, err)
		}
	})
}
