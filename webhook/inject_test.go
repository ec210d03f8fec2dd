package webhook_test

import (
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/webhook"
)

func TestAWorkerGetsAllItsParts(t *testing.T) {
	got := inject(t, pod(t, "role= SlurmD ; config=conf; gpu=H100; cuda=12.4; wait-for=Accounting, db:3306; timeout=90",
		"containers: [{name: main, image: slurm, command: [slurmd, -DZ], resources: {limits: {cpu: 2, nvidia.com/gpu: 8}}}]"), "")
	expect.Equal(t, "the result", got.warnings, "")
	same(t, got.Labels, "slurmgate.io/role: worker")
	same(t, got.Spec, `
initContainers:
- name: init-slurm
  image: localhost/slurmgate-gate:dev
  command: [/slurmgate-gate]
  args: [wait, --role=worker, --config=/etc/slurm/slurm.conf, --mount=/etc/slurm, "--wait-for=accounting,db:3306", --timeout=1m30s, --gpus, --install=/slurmgate/bin]
  resources: {requests: {cpu: 2}, limits: {cpu: 2}}
  volumeMounts: [{name: slurmgate-config, mountPath: /etc/slurm, readOnly: true}, {name: slurmgate-bin, mountPath: /slurmgate/bin}]
  securityContext:
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
    readOnlyRootFilesystem: true
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
containers:
- name: main
  image: slurm
  resources: {limits: {cpu: 2, nvidia.com/gpu: 8}}
  command: [/slurmgate/bin/slurmgate-gate, agent, --state-dir=/slurmgate/node, --grace=30s, --drain-timeout=8760h0m0s, --manage-node, --timeout=1m30s, --, slurmd, -DZ]
  lifecycle:
    preStop:
      exec: {command: [/slurmgate/bin/slurmgate-gate, drain-node, --state-dir=/slurmgate/node, --grace=30s, --drain-timeout=8760h0m0s, --manage-node, --timeout=1m30s]}
  startupProbe: {periodSeconds: 1, `+check+`}
  env:`+strings.ReplaceAll(podVariables, "\n", "\n  ")+`
  volumeMounts:
  - {name: slurmgate-config, mountPath: /etc/slurm, readOnly: true}
  - {name: slurmgate-bin, mountPath: /slurmgate/bin, readOnly: true}
  - {name: slurmgate-node, mountPath: /slurmgate/node}
terminationGracePeriodSeconds: 31536030
volumes: [{name: slurmgate-config, configMap: {name: conf, optional: true}}, {name: slurmgate-node, emptyDir: {}}, {name: slurmgate-bin, emptyDir: {}}]
nodeSelector: {slurmgate.io/detected: "true", slurmgate.io/gpu.model: h100}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
      - matchExpressions: [{key: slurmgate.io/cuda.code, operator: Gt, values: ["12039"]}]
`)
}

func TestABadValueIsDeniedWithItsAnnotationAndTheFix(t *testing.T) {
	for annotations, want := range map[string]string{
		"role=wroker":                        `slurm.role: "wroker" is not a role (did you mean "worker"?); use controller,`,
		"role=,":                             `slurm.role: "," is not a role`,
		"controller=a;reboot":                `slurm.controller: "a;reboot" is not a host name`,
		"controller=a:99999":                 `slurm.controller: "a:99999" has a bad port`,
		"config=My_Conf":                     `slurm.config: "My_Conf" cannot be a ConfigMap's name`,
		"config=None":                        "needs slurm.controller",
		"wait-for=db":                        `slurm.wait-for: "db" has no port`,
		"controller=c; wait-for=accounting":  "name slurmdbd as host:port",
		"role=slurmdbd; wait-for=accounting": "would wait for itself",
		"timeout=soon":                       `slurm.timeout: "soon" is not a time limit`,
		"template=dfault":                    `slurm.template: "dfault" is not known (did you mean "default"?)`,
		"container=slurmd":                   `slurm.container: "slurmd" is not known; use main`,
		"commands-image=a":                   "needs slurm.commands-dir",
		"commands-dir=/opt/a":                "needs slurm.commands-image",
		"commands-image=a b":                 `slurm.commands-image: "a b" is not an image`,
		"commands-dir=opt":                   `slurm.commands-dir: "opt" is not an absolute path`,
		"commands-dir=/opt/$(HOME)":          "is not an absolute path of letters",
		"commands-dir=/usr/bin/":             "is a system directory",
		"commands-dir=/opt/x/../../etc/x":    "is a system directory",
		"gpu=h1000":                          `slurm.gpu: "h1000" is not a known GPU model (did you mean "h100"?); use true, false`,
		"gpu=2":                              "belongs in slurm.min-gpus",
		"gpu=nvidia,h100":                    "mixes vendors and models",
		"min-gpus=-1":                        `slurm.min-gpus: "-1" is not a count`,
		"gpu-memory=81920":                   `slurm.gpu-memory: "81920" is not a card's nominal size`,
		"cuda=twelve":                        `slurm.cuda: "twelve" is not a version; write it like 12 or 12.4`,
		"storage=nvme,tape":                  `slurm.storage: "tape" is not known; use nvme, ssd,`,
		"network=ib":                         `slurm.network: "ib" is not known; use infiniband, roce, efa`,
		"locality=onprem":                    `did you mean "on-prem"`,
		"partition=a,b":                      `slurm.partition: "a,b" is not one partition`,
		"partition=a/b/c":                    "is not one partition",
		"prefer=role":                        `slurm.prefer: "role" is not known`,
	} {
		expect.Contains(t, denial(t, pod(t, "role=worker; "+annotations, plain), ""), want)
	}
}

func TestOneDenialNamesEveryFault(t *testing.T) {
	expect.Contains(t, denial(t, pod(t, "role=chef; cuda=x; timeout=x", plain), ""), "slurm.role:", "slurm.cuda:", "slurm.timeout:")
}

func TestAPodThatIsNoPodIsDenied(t *testing.T) {
	const role = `"metadata":{"annotations":{"slurm.role":"worker"}`
	for original, want := range map[string]string{
		"":                "cannot be read",
		"[]":              "has a list where it needs a mapping",
		"{" + role + "}}": "has no containers",
		`{"metadata":{"annotations":{"slurm.gpu":true}}}`:                                   "metadata.annotations has a boolean where it needs text; put the value in quotes",
		"{" + role + `,"labels":{"slurmgate.io/role":"login"}},"spec":{"containers":[{}]}}`: "remove the label",
	} {
		expect.Contains(t, denial(t, []byte(original), ""), want)
	}
}

func TestKeysWithoutEffectGetAWarning(t *testing.T) {
	for annotations, want := range map[string]string{
		"role=login; config=c; gpus=h100":           `"slurm.gpus" is not a slurmgate annotation (did you mean "slurm.gpu"?), and is ignored`,
		"role=login; config=c; GPU=h100":            `"slurm.GPU" is not a slurmgate annotation (did you mean "slurm.gpu"?), and is ignored`,
		"role=login; config=c; manage-node=true":    "slurm.manage-node is ignored: the role login is no Slurm node",
		"role=login; config=c; prefer=cuda":         "slurm.prefer names cuda, but slurm.cuda asks for nothing",
		"role=controller; config=c; controller=x":   "slurm.controller: the role controller does not wait for a controller",
		"role=accounting; config=c":                 "slurm.config is ignored: the role accounting reads no slurm.conf",
		"role= ; gpu=h100":                          "without slurm.role nothing is injected, and these have no effect: slurm.gpu",
		"role=login; config=c; example.com/queue=x": "",
		"role=login; config=c; gpu= ; storage=,":    "",
	} {
		expect.Equal(t, "the result", inject(t, pod(t, annotations, plain), "").warnings, want)
	}
}

func TestTheTimeLimitFollowsTheRestartPolicy(t *testing.T) {
	for _, c := range []struct{ annotation, policy, config, want string }{
		{"", "", "", ""},
		{"", "Always", "", ""},
		{"", "Never", "", " --timeout=15m0s"},
		{"", "OnFailure", "timeout: 0", ""},
		{"", "Always", "timeout: 1h", " --timeout=1h0m0s"},
		{"0", "Never", "timeout: 1h", ""},
	} {
		got := inject(t, pod(t, "role=rest; controller=c; timeout="+c.annotation, plain+"\nrestartPolicy: "+c.policy), c.config)
		expect.Equal(t, "the result", got.gateArgs(), "wait --role=rest --controller=c"+c.want)
	}
}

func TestCommandsAreCopiedByTheGatesOwnProgram(t *testing.T) {
	const annotations = "role=login; drain-timeout=0; controller=c; commands-image=example.com/Slurm:24; commands-dir=/opt/Slurm/"
	expect.Contains(t, denial(t, pod(t, annotations, plain), ""), "lower case")

	valid := strings.Replace(annotations, "com/Slurm", "com/slurm", 1)
	got := inject(t, pod(t, valid, plain+"\ninitContainers: [{name: submit}]\nsecurityContext: {runAsNonRoot: true}"), "")
	expect.Equal(t, "the result", got.initNames(), "init-slurm slurm-commands submit")
	expect.Equal(t, "the result", got.gateArgs(), "wait --role=login --controller=c --install=/slurmgate/bin")
	copier := got.Spec.InitContainers[1]
	expect.Equal(t, "the result", strings.Join(copier.Command, " "), "/slurmgate/bin/slurmgate-gate copy /opt/Slurm /slurmgate/commands")
	same(t, copier.SecurityContext.RunAsUser, "65532")
	expect.Equal(t, "the result", mounts(got.Spec.Containers[0]), "slurmgate-commands:/opt/Slurm")
	expect.Equal(t, "the result", mounts(got.Spec.InitContainers[2]), "slurmgate-commands:/opt/Slurm")

	for spec, want := range map[string]string{
		"containers: [{name: main, volumeMounts: [{name: v, mountPath: /opt/Slurm}]}]": "has a mount of its own at /opt/Slurm",
		"containers: [{name: slurm-commands}]":                                         "rename it",
	} {
		expect.Contains(t, denial(t, pod(t, valid, spec), ""), want)
	}
}

func TestAPodWithoutARoleIsLeftAlone(t *testing.T) {
	for _, original := range []string{`{}`, `{"metadata":{"annotations":{"slurm.role":" "}}}`} {
		if result, err := webhook.Inject([]byte(original), configOf(t, "")); len(result.Patch)+len(result.Warnings) > 0 || err != nil {
			t.Errorf("%s gave %+v, %v", original, result, err)
		}
	}
}
