package webhook_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
)

func podFromFile(t *testing.T, name string) []byte {
	t.Helper()
	return toJSON(t, expect.ReadFile(t, "testdata/pods/"+name+".yaml"))
}

// waitsFor returns the gate's arguments that name a slurm.conf or controllers.
func (p injected) waitsFor() string {
	var args []string
	for _, arg := range p.gate().Args {
		if strings.HasPrefix(arg, "--config=") || strings.HasPrefix(arg, "--controller=") {
			args = append(args, arg)
		}
	}
	return strings.Join(args, " ")
}

// warned checks for each text in the warnings, or that there are none.
func (p injected) warned(t *testing.T, texts ...string) {
	t.Helper()
	if len(texts) == 0 || texts[0] == "" {
		expect.Equal(t, "the warnings", p.warnings, "")
	}
	expect.Contains(t, p.warnings, texts...)
}

// slurmVariables returns a container's variables for Slurm's commands.
func slurmVariables(c corev1.Container) string {
	var all []string
	for _, v := range c.Env {
		if strings.HasPrefix(v.Name, "SLURM_CONF") {
			all = append(all, v.Name+"="+v.Value)
		}
	}
	return strings.Join(all, " ")
}

const (
	inEtc  = "--config=/etc/slurm/slurm.conf"
	inOpt  = "--config=/opt/slurm/etc/slurm.conf"
	useCtl = "--controller=ctl"
)

func TestPodsAsPeopleWriteThem(t *testing.T) {
	for file, c := range map[string]struct {
		waitsFor, gateMounts, order string
		warnings                    []string
	}{
		"conf-server":                {waitsFor: useCtl + ":6817", gateMounts: "slurmgate-bin:/slurmgate/bin"},
		"key-only-in-etc-slurm":      {waitsFor: useCtl, gateMounts: "slurmgate-bin:/slurmgate/bin"},
		"dash-f":                     {waitsFor: inOpt, gateMounts: "conf:/opt/slurm/etc"},
		"conf-from-another-variable": {waitsFor: inOpt, gateMounts: "conf:/opt/slurm/etc"},
		"usr-local-etc":              {waitsFor: "--config=/usr/local/etc/slurm.conf", gateMounts: "conf:/usr/local/etc"},
		"conf-from-envfrom": {
			waitsFor: inEtc, gateMounts: "slurmgate-config:/etc/slurm",
			warnings: []string{"say which to use with slurm.config", "as the value of SLURM_CONF in env", "slurm.config: none and slurm.controller"},
		},
		"private-projected-item":     {waitsFor: inEtc, gateMounts: "conf:/etc/slurm"},
		"private-host-directory":     {waitsFor: inEtc, gateMounts: "conf:/etc/slurm", warnings: []string{"as the user 65532", "set runAsUser of the container slurmd"}},
		"entrypoint-writes-config":   {waitsFor: inEtc, gateMounts: "conf:/etc/slurm", warnings: []string{"if it is slurmctld that writes /etc/slurm/slurm.conf", "slurm.config: none"}},
		"config-behind-fuse-sidecar": {waitsFor: inEtc, gateMounts: "conf:/etc/slurm", order: "gke-gcsfuse-sidecar init-slurm"},
		"controller-behind-vpn-sidecar": {
			waitsFor: inEtc + " --controller=ctl.example.test", gateMounts: "conf:/etc/slurm", order: "init-slurm tailscale",
			warnings: []string{"to reach the network, set slurm.after: tailscale"},
		},
		"sidecar-first": {waitsFor: inEtc, gateMounts: "conf:/etc/slurm", order: "init-slurm munged"},
	} {
		t.Run(file, func(t *testing.T) {
			got := inject(t, podFromFile(t, file), "")
			expect.Equal(t, "what the gate waits for", got.waitsFor(), c.waitsFor)
			first, _, _ := strings.Cut(mounts(got.gate()), " ")
			expect.Equal(t, "the gate's first mount", first, c.gateMounts)
			expect.Contains(t, got.initNames(), c.order)
			got.warned(t, c.warnings...)
		})
	}
	same(t, inject(t, podFromFile(t, "private-projected-item"), "").gate().SecurityContext.RunAsUser, "0")
	got := inject(t, podFromFile(t, "sidecar-first"), "")
	expect.Equal(t, "munged's image", got.init("munged").Image, "example.test/slurm:24.11")
	expect.Equal(t, "the sidecar's variables", len(got.Spec.Containers[0].Env), 0)
	expect.Contains(t, fmt.Sprint(got.Spec.Containers[1].Env), "SLURMGATE_NODE_CONF")
}

func TestTheDaemonsOwnSettingsAreFollowed(t *testing.T) {
	const (
		fetching = "command: [slurmd, -DZ, --conf-server, ctl], "
		variable = "env: [{name: SLURM_CONF_SERVER, value: ctl}], "
		dashF    = "command: [slurmd, -f, /opt/slurm/etc/slurm.conf], "
		fallback = "the ConfigMap slurm-conf is mounted"
	)
	at := func(volumes ...string) string {
		var all []string
		for i, volume := range volumes {
			if volume != "" {
				all = append(all, "{name: "+volume+", mountPath: "+[]string{"/etc/slurm", "/opt/slurm/etc"}[i]+"}")
			}
		}
		return "volumeMounts: [" + strings.Join(all, ", ") + "]"
	}
	for name, c := range map[string]struct{ annotations, fields, waitsFor, warning string }{
		"run-slurmd":                    {"role=worker", "command: [/slurmgate/bin/run-slurmd, '--conf-server=a:1,b']", "--controller=a:1,b", ""},
		"the entrypoint's arguments":    {"role=worker", "args: [--conf-server, ctl]", useCtl, ""},
		"a script":                      {"role=worker", `command: [bash, -ec, "slurmd -C; exec slurmd -D --conf-server '$CTL'"], env: [{name: CTL, value: ctl}]`, useCtl, ""},
		"a reference":                   {"role=worker", "command: [slurmd, --conf-server, $(A)], env: [{name: B, value: ctl}, {name: A, value: '$(B):7'}]", useCtl + ":7", ""},
		"sackd":                         {"role=login", "command: [sackd, -D, --conf-server, ctl]", useCtl, ""},
		"the variable":                  {"role=login", variable, useCtl, ""},
		"the variable on slurmrestd":    {"role=rest", variable, useCtl, ""},
		"the variable beats the option": {"role=worker", "command: [slurmd, --conf-server, other], " + variable, useCtl, ""},
		"the annotation beats both":     {"role=worker; controller=a", fetching, "--controller=a", ""},
		"none needs no annotation":      {"role=worker; config=none", fetching, useCtl, ""},
		"a named ConfigMap is checked":  {"role=worker; config=c", fetching, inEtc, ""},
		"a Secret has only keys":        {"role=worker", fetching + at("keys"), useCtl, ""},
		"an empty directory":            {"role=worker", fetching + at("tmp"), useCtl, ""},
		"a ConfigMap is checked":        {"role=worker", fetching + at("cm"), inEtc, "if that has none, set slurm.config: none"},
		"accounting needs the file":     {"role=worker; wait-for=accounting", fetching + at("keys"), inEtc, "has --conf-server, but"},
		"a controller never fetches":    {"role=controller", variable, inEtc, fallback},
		"SLURM_CONF beats the variable": {"role=login", "env: [{name: SLURM_CONF_SERVER, value: ctl}, {name: SLURM_CONF, value: /a}]", inEtc, fallback},
		"an unseen server":              {"role=login", "env: [{name: SLURM_CONF_SERVER, valueFrom: {}}]", inEtc, "name the same controllers in slurm.controller"},
		"a server that is no host":      {"role=worker", "command: [slurmd, --conf-server, 'a;b']", inEtc, "does not spell out --conf-server"},
		"a circle of references":        {"role=worker", "command: [slurmd, --conf-server, $(A)], env: [{name: A, value: $(A)$(A)}]", inEtc, "does not spell out"},

		"-f beats the default":          {"role=worker", dashF + at("keys", "cm"), inOpt, ""},
		"slurmctld's -f":                {"role=controller", "command: [sh, -c, 'slurmctld -Df /opt/slurm/etc/slurm.conf'], " + at("", "cm"), inOpt, ""},
		"-f on a share":                 {"role=worker", dashF + at("", "share"), inOpt, "mount it readOnly"},
		"-f beside a named ConfigMap":   {"role=worker; config=c", dashF, inEtc, "-f in the container main is"},
		"another program's -f":          {"role=login", "args: [tail, -f, /opt/slurm/etc/log], " + at("cm", "cm"), inEtc, ""},
		"-f rendered from a template":   {"role=worker", dashF + at("cm", "tmp"), inEtc, ""},
		"-f rendered, and a controller": {"role=worker; controller=ctl", dashF + at("", "share"), useCtl, ""},
		"SLURM_CONF rendered": {
			"role=worker", "env: [{name: D, value: /opt/slurm/etc}, {name: SLURM_CONF, value: $(D)/slurm.conf}], " + at("cm", "tmp"), inEtc, "",
		},
		"other files in /usr/local/etc": {"role=worker", "volumeMounts: [{name: cm, mountPath: /usr/local/etc}]", inEtc, fallback},
	} {
		t.Run(name, func(t *testing.T) {
			got := inject(t, pod(t, c.annotations, mounting(c.fields)), "")
			expect.Equal(t, "what the gate waits for", got.waitsFor(), c.waitsFor)
			got.warned(t, c.warning)
		})
	}
}

func TestAVolumeWithoutAnItemForSlurmConfIsNamed(t *testing.T) {
	const spec = "containers: [{name: main, volumeMounts: [{name: v, mountPath: /etc/slurm}]}]\nvolumes: [{name: v, secret: {items: [{key: k, path: %s}]}}]"
	inject(t, pod(t, "role=login", fmt.Sprintf(spec, "slurm.key")), "").warned(t, "no item of the volume v is /etc/slurm/slurm.conf")
	inject(t, pod(t, "role=login", fmt.Sprintf(spec, "./slurm.conf")), "").warned(t)
	expect.Equal(t, "with a controller", inject(t, pod(t, "role=login; controller=ctl", fmt.Sprintf(spec, "slurm.key")), "").waitsFor(), useCtl)
}

func TestAPrivateKeyBesideSlurmConfDoesNotMakeTheGateRoot(t *testing.T) {
	got := inject(t, pod(t, "role=login", `
containers: [{name: main, volumeMounts: [{name: v, mountPath: /etc/slurm}]}]
volumes: [{name: v, projected: {sources: [{configMap: {name: c}}, {secret: {items: [{key: k, path: slurm.key, mode: 0400}]}}]}}]`), "")
	same(t, got.gate().SecurityContext.RunAsUser, "null")
}

func TestAllCommandsOfAConfiglessPodKnowTheServers(t *testing.T) {
	got := inject(t, pod(t, "role=worker; munge-secret=k; manage-node=true; drain-timeout=1h; manage-workers=true", `
initContainers: [{name: own}]
containers:
- {name: main, command: [sh, -c, 'exec slurmd -DZ --conf-server [fd00::1],b'], env: [{name: SLURM_CONF, value: /run/slurm/conf/slurm.conf}]}
- {name: exporter, env: [{name: SLURM_CONF_SERVER, value: other}]}`), "")
	const servers = "SLURM_CONF_SERVER=[fd00::1]:6817,b"
	for _, name := range []string{"own", "slurm-workers"} {
		expect.Equal(t, name, slurmVariables(got.init(name)), servers)
	}
	expect.Equal(t, "main", slurmVariables(got.Spec.Containers[0]), servers+" SLURM_CONF=/run/slurm/conf/slurm.conf")
	expect.Equal(t, "exporter", slurmVariables(got.Spec.Containers[1]), "SLURM_CONF_SERVER=other")

	got = inject(t, pod(t, "role=login", plain+"\ninitContainers: [{name: sackd, restartPolicy: Always, command: [sackd, --conf-server=ctl]}]"), "")
	expect.Equal(t, "beside sackd", got.initNames()+" "+got.waitsFor()+" "+slurmVariables(got.Spec.Containers[0]), "init-slurm sackd "+useCtl+" SLURM_CONF_SERVER=ctl")
}

func TestTheWorkerControllerFollowsTheOptionInAScript(t *testing.T) {
	got := inject(t, pod(t, "role=worker; manage-workers=true", mounting("command: [sh, -c, 'slurmd -f /c/a.conf'], volumeMounts: [{name: cm, mountPath: /c}]")), "")
	expect.Equal(t, "the variables", slurmVariables(got.init("slurm-workers")), "SLURM_CONF=/c/a.conf")
}

func TestTheGateComesAfterTheNamedContainers(t *testing.T) {
	const spec = plain + "\ninitContainers: [{name: routes}, {name: vpn, restartPolicy: Always, securityContext: {privileged: true}}, {name: register}]"
	for after, c := range map[string]struct{ order, warning string }{
		"":               {"init-slurm routes vpn register", "set slurm.after: vpn"},
		" VPN , routes,": {"routes vpn init-slurm register", ""},
		"register":       {"routes vpn register init-slurm", ""},
		"routs":          {"init-slurm routes vpn register", `no init container routs (did you mean "routes"?)`},
	} {
		t.Run(after, func(t *testing.T) {
			got := inject(t, pod(t, "role=worker; config=c; after="+after, spec), "")
			expect.Equal(t, "the order", got.initNames(), c.order)
			got.warned(t, c.warning)
		})
	}
	expect.Contains(t, denial(t, pod(t, "role=worker; after=main", spec), ""), "slurm.after: main is no init container", "restartPolicy: Always")
	expect.Contains(t, denial(t, pod(t, "role=worker; after=a/b", spec), ""), `slurm.after: "a/b" cannot be a container's name`)
}

func TestAHelperThatStartsTooLateIsNamed(t *testing.T) {
	const main = "{name: slurm, volumeMounts: [{name: v, mountPath: /etc/slurm, readOnly: true}]}"
	const claim, vpn = "\nvolumes: [{name: v, persistentVolumeClaim: {}}]", "{name: vpn, securityContext: {capabilities: {add: [NET_ADMIN]}}}"
	for name, c := range map[string]struct{ role, spec, warning string }{
		"FUSE behind a claim":  {"controller", "containers: [" + main + "]\ninitContainers: [{name: gke-gcsfuse-sidecar, restartPolicy: Always}]", "to read slurm.conf, set slurm.after: gke-gcsfuse-sidecar"},
		"a plain container":    {"worker", "containers: [" + vpn + ", " + main + "]", "move it to initContainers, with restartPolicy: Always, and set slurm.after: vpn"},
		"a gate that is local": {"controller", "containers: [" + vpn + ", " + main + "]", ""},
		"sysctls":              {"worker", "containers: [" + main + "]\ninitContainers: [{name: sysctl, securityContext: {privileged: true}}]", ""},
	} {
		t.Run(name, func(t *testing.T) { inject(t, pod(t, "role="+c.role, c.spec+claim), "").warned(t, c.warning) })
	}
}

func TestTheContainerThatRunsSlurmIsRecognized(t *testing.T) {
	for name, c := range map[string]struct{ role, first, second, image, warning string }{
		"by its command":        {"controller", "name: x", "name: z, command: [/usr/sbin/slurmctld]", "second", ""},
		"by its script":         {"worker", "name: x, command: [sh, -c, 'tail /var/log/slurmd -f; pgrep slurmd']", "name: z, command: [sh, -c, 'exec slurmd']", "second", ""},
		"by its arguments":      {"rest", "name: x", "name: z, args: [slurmrestd]", "second", ""},
		"by its name":           {"login", "name: sackd, command: [sackd]", "name: login", "second", ""},
		"after GKE's sidecar":   {"login", "name: gke-gcsfuse-sidecar", "name: z", "second", ""},
		"the first takes facts": {"worker", "name: x, args: [$(SLURMGATE_GRES)]", "name: z, command: [slurmd]", "first", ""},
		"by nothing":            {"worker", "name: x", "name: z", "first", "only because it comes first; name the right one in slurm.container"},
	} {
		t.Run(name, func(t *testing.T) {
			got := inject(t, pod(t, "config=c; munge-secret=k; role="+c.role, "containers: [{image: first, "+c.first+"}, {image: second, "+c.second+"}]"), "")
			expect.Equal(t, "munged's image", got.init("munged").Image, c.image)
			got.warned(t, c.warning)
		})
	}
}

func TestKubectlsDefaultContainerIsTakenForSlurms(t *testing.T) {
	for name, c := range map[string]struct{ first, second, image string }{
		"a step of Argo":               {"name: wait, image: argoexec", "name: main, image: tools", "tools"},
		"whose command Argo repeats":   {"name: wait, image: argoexec, env: [{name: ARGO_TEMPLATE, value: $SLURMGATE_GRES}]", "name: main, image: tools, args: [$SLURMGATE_GRES]", "tools"},
		"unless another looks like it": {"name: login, image: a", "name: main, image: b", "a"},
		"or only the first has Slurm":  {"name: x, image: example.test/slurm", "name: main, image: slurm.test/busybox", "example.test/slurm"},
		"or the Pod has no such thing": {"name: x, image: slurm", "name: z, image: b", "slurm"},
	} {
		t.Run(name, func(t *testing.T) {
			got := inject(t, toJSON(t, `
metadata: {annotations: {slurm.role: login, slurm.config: c, slurm.auth-secret: k, kubectl.kubernetes.io/default-container: main}}
spec: {containers: [{`+c.first+`}, {`+c.second+`}]}`), "")
			expect.Equal(t, "sackd's image", got.init("sackd").Image, c.image)
			got.warned(t, "")
		})
	}
	argo := inject(t, toJSON(t, "metadata: {annotations: {slurm.role: login, kubectl.kubernetes.io/default-container: main}}\nspec: {containers: [{name: wait}, {name: main}]}"), "")
	expect.Equal(t, "the container that explain looks at", kube.SlurmContainer(&argo.Pod).Name, "main")
}
