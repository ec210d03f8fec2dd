package explain

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
)

// authKeyFix is for a gate that waits for the key of auth/slurm.
func (e *Explainer) authKeyFix(pod *corev1.Pod, reason api.Reason) string {
	const delay = "; a Secret takes up to 90 s to reach the Pod"
	secret := strings.TrimSpace(pod.Annotations[annotations.AuthSecret])
	switch {
	case reason.Cause == api.Missing:
		return "copy the cluster's Secret here, or for a new cluster: head -c 128 /dev/urandom | " + e.command("create secret generic %s --from-file=slurm.key=/dev/stdin", secret) + delay
	case reason.Cause == api.Unreadable:
		return "set securityContext.fsGroup in the Pod's template"
	case reason.Target != "":
		return "make " + reason.Target + " and the Pod's annotation agree"
	}
	return "correct the Secret " + secret + delay
}

// authCrashFix returns the way out for a daemon that has ended over auth/slurm, or nothing. Slurm has no codes, only these sentences.
func authCrashFix(log string) string {
	switch has := func(text string) bool { return strings.Contains(log, text) }; {
	case has("plugin for auth/slurm"), has("plugin for cred/slurm"):
		return "this image has no auth/slurm, which came with Slurm 23.11; use a newer one, or AuthType=auth/munge and CredType=cred/munge with " + annotations.MungeSecret
	case has("auth/slurm: Could not load key"), has("auth/slurm: cannot stat"):
		return "name the key's Secret in " + annotations.AuthSecret + "; if the daemon does not run as root, set securityContext.runAsUser and fsGroup to its user and group"
	case has("auth/slurm: key file is insecure"):
		return "mount the key with defaultMode: 0400, or leave that to " + annotations.AuthSecret
	}
	return ""
}
