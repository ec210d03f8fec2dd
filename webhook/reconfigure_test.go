package webhook_test

import (
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

const reconfigures = "role=controller; munge-secret=key; manage-workers=true; reconfigure= True"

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
