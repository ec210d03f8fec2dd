package webhook_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/test/expect"
)

const withKey = "; config=c; auth-secret=key"

// keyHolders returns the containers that mount the key.
func keyHolders(p injected) string {
	var names []string
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		if strings.Contains(mounts(c), "slurmgate-auth-secret:") {
			names = append(names, c.Name)
		}
	}
	return strings.Join(names, " ")
}

func TestOnlyADaemonHasTheKeyAndEveryContainerHasItsSocket(t *testing.T) {
	for _, c := range []struct{ role, command, inits, holders, socket string }{
		{"controller", "slurmctld", "init-slurm", "init-slurm main", "/run/slurmctld"},
		{"worker", "", "init-slurm", "init-slurm main", "/run/slurm"},
		{"accounting", "slurmdbd", "slurm-copy-workers init-slurm", "init-slurm main", "/run/slurmdbd"},
		{"login", "", "init-slurm sackd", "init-slurm sackd", "/run/slurm"},
		{"rest", "", "init-slurm sackd", "init-slurm sackd", "/run/slurm"},
		{"login", "/usr/sbin/sackd, -D", "init-slurm", "init-slurm main", "/run/slurm"},
		{"login", "sh, -c, 'sackd;exec sshd -D'", "init-slurm", "init-slurm main", "/run/slurm"},
		{"login", "tail, /var/log/sackd.log", "init-slurm sackd", "init-slurm sackd", "/run/slurm"},
	} {
		t.Run(c.role+" "+c.command, func(t *testing.T) {
			after := inject(t, pod(t, "role="+c.role+withKey+"; container=main", "containers: [{name: main, command: ["+c.command+"]}, {name: other}]"), "")
			expect.Equal(t, "the init containers", after.initNames(), c.inits)
			expect.Equal(t, "who has the key", keyHolders(after), c.holders)
			for _, container := range slices.Concat(after.Spec.InitContainers[1+strings.Count(c.inits, "slurm-copy"):], after.Spec.Containers) {
				expect.Contains(t, mounts(container)+" ", "slurmgate-auth-socket:"+c.socket+" ")
				expect.Equal(t, container.Name+" is told of the key", strings.Contains(envNames(container), "SLURM_SACK_JWKS SLURM_SACK_KEY"), strings.HasSuffix(c.holders, container.Name))
			}
			i := slices.IndexFunc(after.Spec.Volumes, func(v corev1.Volume) bool { return v.Secret != nil })
			same(t, *after.Spec.Volumes[i].Secret, "{secretName: key, optional: true, defaultMode: 256}")
		})
	}
}

func TestEveryUserCanReadTheKeyAndNoJobCan(t *testing.T) {
	number := func(n *int64) string {
		if n == nil {
			return "-"
		}
		return fmt.Sprint(*n)
	}
	for name, c := range map[string]struct{ role, pod, container, want string }{
		"root":                     {"worker", "", "", "gate 0, fsGroup -, hidden false"},
		"root with fsGroup":        {"worker", "fsGroup: 100", "", "gate 0, fsGroup 100, hidden true"},
		"root in a user's Pod":     {"worker", "fsGroup: 100, runAsUser: 7", "runAsUser: 0", "gate 0, fsGroup 100, hidden true"},
		"a controller has no jobs": {"controller", "fsGroup: 100", "", "gate -, fsGroup 100, hidden false"},
		"a user with fsGroup":      {"worker", "fsGroup: 100", "runAsUser: 7", "gate 7, fsGroup 100, hidden false"},
		"a user without":           {"login", "", "runAsUser: 7", "gate 7, fsGroup 65532, hidden false"},
		"the image's user":         {"controller", "runAsNonRoot: true", "", "gate -, fsGroup 65532, hidden false"},
	} {
		t.Run(name, func(t *testing.T) {
			after := inject(t, pod(t, "role="+c.role+withKey, "securityContext: {"+c.pod+"}\ncontainers: [{name: main, image: slurm, securityContext: {"+c.container+"}}]"), "")
			hidden := strings.Contains(after.gateArgs(), "--restrict=/slurmgate/auth") && strings.Contains(mounts(after.Spec.Containers[0]), "slurmgate-auth:/slurmgate/auth ")
			expect.Equal(t, "the Pod", fmt.Sprintf("gate %s, fsGroup %s, hidden %t", number(after.gate().SecurityContext.RunAsUser), number(after.Spec.SecurityContext.FSGroup), hidden), c.want)
		})
	}
}

func TestAPodThatCouldNotUseTheKeyIsDenied(t *testing.T) {
	for want, c := range map[string][2]string{
		"keep the one that AuthType": {"; munge-secret=m", plain},
		"sets SLURM_SACK_KEY":        {"", "containers: [{name: main, env: [{name: SLURM_SACK_KEY, value: /key}]}]"},
		"the files in the volume home": {"", "securityContext: {runAsUser: 7}\nvolumes: [{name: home, persistentVolumeClaim: {claimName: home}}]\n" +
			"containers: [{name: main, volumeMounts: [{name: home, mountPath: /home}]}]"},
	} {
		t.Run(want, func(t *testing.T) { expect.Contains(t, denial(t, pod(t, "role=worker"+withKey+c[0], c[1]), ""), want) })
	}
}

func TestTheNodeAgentSignsForItselfWithNoContainerAdded(t *testing.T) {
	for name, c := range map[string][2]string{
		"slurm.auth-secret": {withKey, plain},
		"a key of its own":  {"; config=c", "volumes: [{name: k, secret: {secretName: k}}]\ncontainers: [{name: main, volumeMounts: [{name: k, mountPath: /etc/slurm/slurm.key, subPath: slurm.key}]}]"},
	} {
		t.Run(name, func(t *testing.T) {
			after := inject(t, pod(t, "role=worker"+c[0], c[1]), "")
			expect.Equal(t, "the init containers", after.initNames(), "init-slurm")
			expect.Contains(t, mounts(after.Spec.Containers[0]), "slurmgate-sign:/run/slurmdbd")
			expect.Equal(t, "advice about munge", strings.Contains(after.warnings, "munge"), false)
		})
	}
}

func TestSackdFollowsTheWriterOfAFileThatItMounts(t *testing.T) {
	for subPath, want := range map[string]string{"": "init-slurm sackd users", "passwd": "init-slurm users sackd"} {
		after := inject(t, pod(t, "role=login"+withKey, "volumes: [{name: v, emptyDir: {}}]\ninitContainers: [{name: users, volumeMounts: [{name: v, mountPath: /v}]}]\n"+
			"containers: [{name: main, volumeMounts: [{name: v, mountPath: /etc/passwd, subPath: '"+subPath+"'}]}]"), "")
		expect.Equal(t, "the order", after.initNames(), want)
	}
}

func TestAUserOfSlinkysImageIsWarnedOfItsEntrypointAndOfMunge(t *testing.T) {
	warnings := func(annotations, container string) string {
		return inject(t, pod(t, worker+annotations, "containers: [{name: main, image: 'ghcr.io/slinkyproject/slurmd:26.05-ubuntu24.04', "+container+"}]"), "").warnings
	}
	expect.Contains(t, warnings("; munge-secret=m", "args: [-Z, --conf, $(SLURMGATE_NODE_CONF)]"), "put it in single quotes", "use slurm.auth-secret")
	expect.Equal(t, "with quotes", warnings("; auth-secret=key", `args: [-Z, --conf, "'$(SLURMGATE_NODE_CONF)'"]`), "")
	expect.Equal(t, "with run-slurmd", warnings("; auth-secret=key", "command: [tini, -g, --, /slurmgate/bin/run-slurmd]"), "")
}
