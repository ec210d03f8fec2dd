package webhook_test

import (
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

const (
	manages      = "role=controller; munge-secret=key; manage-workers=true"
	reconfigures = manages + "; reconfigure= True"
	prepares     = "/slurmgate prepare-workers --install=/slurmgate-bin/slurmgate"
	follows      = " --reconfigure=/etc/slurm/slurm.conf --pod=$(SLURMGATE_POD_NAME)"
)

func TestReconfigureIsOnWhereEditsArrive(t *testing.T) {
	const subPath = "volumes: [{name: v, configMap: {name: c}}]\ncontainers: [{name: main, volumeMounts: [{name: v, mountPath: /etc/slurm/slurm.conf, subPath: slurm.conf}]}]"
	for name, c := range map[string]struct {
		annotations, spec string
		on                bool
	}{
		"by default":    {"; config=c", plain, true},
		"turned off":    {"; config=c; reconfigure=false", plain, false},
		"no slurm.conf": {"; config=none", plain, false},
		"a subPath":     {"", subPath, false},
	} {
		t.Run(name, func(t *testing.T) {
			after := inject(t, pod(t, manages+c.annotations, c.spec), "")
			copier, flags := after.init("slurm-copy-workers"), map[bool]string{true: follows}[c.on]
			expect.Equal(t, "the init containers", after.initNames(), "slurm-copy-workers init-slurm munged slurm-workers slurm-upgrade")
			expect.Equal(t, "the copier's command", strings.Join(copier.Command, " "), prepares+flags)
			expect.Equal(t, "it has the token", strings.Contains(mounts(copier), "serviceaccount"), c.on)
			expect.Equal(t, "it has the Pod's name", envNames(copier) == "POD_NAME", c.on)
			expect.Equal(t, "the sidecar follows", strings.Contains(strings.Join(after.init("slurm-workers").Command, " "), "--reconfigure"), c.on)
			expect.Equal(t, "the log becomes the message", after.Spec.Containers[0].TerminationMessagePolicy == "FallbackToLogsOnError", c.on)
		})
	}
}

func TestTheWorkerControllerIsToldWhichSlurmConfToFollow(t *testing.T) {
	for name, c := range map[string]struct{ annotations, spec, file string }{
		"slurm.config": {"; config=c", plain, "/etc/slurm/slurm.conf"},
		"a projected volume": {"", "volumes: [{name: v, projected: {sources: [{secret: {name: s}}, {configMap: {name: c}}]}}]\n" +
			slurmContainer("env: [{name: SLURM_CONF, value: /conf/my.conf}], volumeMounts: [{name: v, mountPath: /conf}]"), "/conf/my.conf"},
	} {
		t.Run(name, func(t *testing.T) {
			sidecar := inject(t, pod(t, reconfigures+c.annotations, c.spec), "").init("slurm-workers")
			expect.Contains(t, strings.Join(sidecar.Command, " "), " --reconfigure="+c.file+" --pod=$(SLURMGATE_POD_NAME)")
			same(t, sidecar.Env[len(sidecar.Env)-1], "{name: SLURMGATE_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}")
		})
	}
}

func TestReconfigureIsDeniedWhereNoEditWouldArrive(t *testing.T) {
	const (
		volumes = "volumes: [{name: v, configMap: {name: c}}, {name: s, secret: {secretName: s}}]\n"
		frozen  = "slurm.reconfigure: no edit would reach"
	)
	for name, c := range map[string]struct{ annotations, spec, want string }{
		"no worker controller": {"role=controller; config=c; reconfigure=true", plain, "needs slurm.manage-workers"},
		"no slurm.conf":        {reconfigures + "; config=none", plain, "mounts no slurm.conf"},
		"a subPath":            {reconfigures, volumes + slurmContainer("volumeMounts: [{name: v, mountPath: /etc/slurm/slurm.conf, subPath: slurm.conf}]"), frozen},
		"a Secret":             {reconfigures, volumes + slurmContainer("volumeMounts: [{name: s, mountPath: /etc/slurm}]"), frozen},
		"a copy":               {reconfigures + "; config=c", volumes + slurmContainer("volumeMounts: [{name: s, mountPath: /etc/slurm/jwt.key, subPath: key}]"), frozen},
	} {
		t.Run(name, func(t *testing.T) { expect.Contains(t, denial(t, pod(t, c.annotations, c.spec), ""), c.want) })
	}
}
