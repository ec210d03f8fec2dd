package webhook_test

import (
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

func commandOf(p injected) string { return strings.Join(p.Spec.Containers[0].Command, " ") }

func TestTheUpgradeGuardRunsBeforeEachDaemon(t *testing.T) {
	for annotations, guard := range map[string]string{
		"role=controller; config=c":                "/slurmgate/bin/slurmgate-gate controller",
		"role=controller; config=c; upgrade=Force": "/slurmgate/bin/slurmgate-gate controller --force",
		"role=accounting":                          "/slurmgate/bin/slurmgate guard-database",
	} {
		t.Run(annotations, func(t *testing.T) {
			expect.Equal(t, "in front of a command", commandOf(inject(t, pod(t, annotations, slurmContainer("command: [daemon, -D]")), "")), guard+" -- daemon -D")
			entrypoint := inject(t, pod(t, annotations, slurmContainer("volumeMounts: [{name: state, mountPath: /state}]")), "").init("slurm-upgrade")
			expect.Equal(t, "before an entrypoint", strings.Join(entrypoint.Command, " "), guard)
			expect.Contains(t, mounts(entrypoint), "state:/state")
		})
	}
	expect.Contains(t, denial(t, pod(t, "role=accounting; upgrade=yes", plain), ""), "slurm.upgrade", "force")
	expect.Contains(t, inject(t, pod(t, "role=accounting", slurmContainer("volumeMounts: [{name: v, mountPath: /slurmgate/bin}]")), "").warnings, "nothing guards an upgrade")
}

func TestAContainerWhoseCommandIsSlurmgateGetsIt(t *testing.T) {
	after := inject(t, pod(t, "role=accounting", slurmContainer("command: [/slurmgate/bin/slurmgate, make-keys]")), "")
	expect.Equal(t, "the command", commandOf(after), "/slurmgate/bin/slurmgate make-keys")
	expect.Equal(t, "the init containers", after.initNames(), "slurm-copy-workers init-slurm")
}

func TestALoginPodDrainsUnlessDeletingItMeansToEndItsJob(t *testing.T) {
	const sleeps, runs = "command: [sleep, inf]", "command: [sh, -c, 'srun serve']"
	for _, c := range []struct {
		annotation, spec string
		grace            int64
	}{
		{"", slurmContainer(sleeps), 365*24*3600 + 30},
		{"", plain, 365*24*3600 + 30},
		{"; drain-timeout=1h", slurmContainer(runs), 3630},
		{"; drain-timeout=0", slurmContainer(sleeps), 0},
		{"", slurmContainer(runs), 0},
		{"", slurmContainer(sleeps) + "\nrestartPolicy: Never", 0},
	} {
		t.Run(c.annotation+c.spec, func(t *testing.T) {
			after := inject(t, pod(t, "role=login; config=c"+c.annotation, c.spec), "")
			if c.grace == 0 {
				expect.Equal(t, "the grace period", after.Spec.TerminationGracePeriodSeconds, nil)
				return
			}
			expect.Equal(t, "the grace period", *after.Spec.TerminationGracePeriodSeconds, c.grace)
			expect.Equal(t, "the hook", after.Spec.Containers[0].Lifecycle.PreStop.Exec.Command[1], "drain-login")
		})
	}
}

func TestAPodThatUsesTheClustersDNSSearchesTheSlurmPods(t *testing.T) {
	const domain = "slurmgate-hosts.physics.svc.cluster.local"
	for spec, want := range map[string]string{
		"":                                      domain,
		"dnsConfig: {searches: [example.com]}":  "example.com " + domain,
		"dnsConfig: {options: [{name: edns0}]}": domain,
		"dnsConfig: {searches: [" + domain + "]}":               domain,
		"hostNetwork: true\ndnsPolicy: ClusterFirstWithHostNet": domain,
		"hostNetwork: true":                                     "",
		"dnsPolicy: Default":                                    "",
	} {
		t.Run(spec, func(t *testing.T) {
			var searches []string
			named := strings.Replace(string(pod(t, worker, plain+"\n"+spec)), `"metadata":{`, `"metadata":{"namespace":"physics",`, 1)
			if config := inject(t, []byte(named), "").Spec.DNSConfig; config != nil {
				searches = config.Searches
			}
			expect.Equal(t, "the searches", strings.Join(searches, " "), want)
		})
	}
}

// The domain of the namespace default would lead it to another cluster's Pods.
func TestAManifestWithoutANamespaceGetsNoSearchDomain(t *testing.T) {
	expect.Equal(t, "the dnsConfig", inject(t, pod(t, worker, plain), "").Spec.DNSConfig, nil)
}
