package webhook_test

import (
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestTheGateComesAfterTheSidecarThatItWaitsFor(t *testing.T) {
	const (
		waits  = "role=accounting; wait-for=localhost:3306"
		listed = "{name: db, restartPolicy: Always, ports: [{containerPort: 3306}]}"
		named  = "{name: db, restartPolicy: Always, args: [--port=3306]}"
		silent = "{name: db, restartPolicy: Always}"
		logs   = "{name: logs, restartPolicy: Always}"
		istio  = "{name: istio-proxy, restartPolicy: Always}"
		doubt  = "localhost:3306 is in the Pod itself, so the gate may wait for ever"
	)
	for name, c := range map[string]struct{ annotations, inits, more, order, warning string }{
		"by its ports":              {waits, listed + ", " + logs, "", "db init-slurm logs", ""},
		"by its arguments":          {waits, named + ", " + logs, "", "db init-slurm logs", ""},
		"any may be the one":        {waits, silent + ", " + logs + ", {name: once}", "", "db logs init-slurm once", ""},
		"an address":                {"role=accounting; wait-for=db:1, [::1]:3306", silent, "", "db init-slurm", ""},
		"the Pod's host name":       {"role=accounting; wait-for=Self:3306", silent, "hostname: self", "db init-slurm", ""},
		"a controller":              {"role=login; config=none; controller=127.0.0.1", silent, "", "db init-slurm", ""},
		"one of two controllers":    {"role=login; config=none; controller=127.0.0.1,b", silent, "", "init-slurm db", ""},
		"another host":              {"role=accounting; wait-for=db:3306", listed, "", "init-slurm db", ""},
		"behind a mesh":             {waits, istio + ", " + named, "", "istio-proxy db init-slurm", ""},
		"perhaps the mesh's":        {waits, istio + ", " + logs, "", "istio-proxy init-slurm logs", doubt},
		"the author has decided":    {waits + "; after=logs", logs + ", " + named, "", "logs init-slurm db", ""},
		"perhaps the Node's":        {waits, named, "hostNetwork: true", "init-slurm db", ""},
		"listed on the Node":        {waits, listed, "hostNetwork: true", "db init-slurm", ""},
		"perhaps another webhook's": {waits, "{name: once}", "", "init-slurm once", doubt},
	} {
		t.Run(name, func(t *testing.T) {
			got := inject(t, pod(t, c.annotations, plain+"\ninitContainers: ["+c.inits+"]\n"+c.more), "")
			expect.Equal(t, "the order", strings.NewReplacer("slurm-copy-workers ", "", " slurm-upgrade", "").Replace(got.initNames()), c.order)
			got.warned(t, c.warning)
		})
	}
}

func TestAGateThatWaitsForALaterContainerIsDenied(t *testing.T) {
	const waits, spec = "role=accounting; wait-for=localhost:3306", "containers: [{name: slurmdbd}, {name: db, ports: [{containerPort: 3306}]}]"
	expect.Contains(t, denial(t, pod(t, waits, spec+"\ninitContainers: [{name: logs, restartPolicy: Always}]"), ""),
		"slurm.wait-for: localhost:3306 is a port of the container db, which starts only after the gate", "restartPolicy: Always")
	expect.Contains(t, denial(t, pod(t, "role=worker; controller=localhost", "containers: [{name: slurmd}, {name: ctl, ports: [{containerPort: 6817}]}]"), ""),
		"slurm.controller: localhost:6817 is a port of the container ctl")

	// These Pods can start.
	inject(t, pod(t, waits, spec+"\nhostNetwork: true"), "").warned(t, "may wait for ever")
	inject(t, pod(t, waits+"; template=t", spec), withTemplate("- {name: init-slurm, image: g}")).warned(t, "nothing guards an upgrade of this slurmdbd")
	inject(t, pod(t, waits, "containers: [{name: slurmdbd, ports: [{containerPort: 3306, protocol: UDP}]}]\ninitContainers: [{name: db, restartPolicy: Always}]"), "").warned(t, "")
}
