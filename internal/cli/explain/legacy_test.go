package explain

import (
	"testing"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
)

// These lines were printed by the gate of commit d63aed7.
func TestAGateWithoutReasonCodesIsUnderstood(t *testing.T) {
	const warning = "\n2026/12/25 17:15:15.334986 warning: /mnt/slurm/slurm.conf:4: Epilog: \"{X}\" looks like a template's placeholder that was never filled in\n"
	for _, c := range []struct {
		line    string
		subject api.Subject
		cause   api.Cause
		target  string
	}{
		{"waiting for slurm.conf: /mnt/slurm/slurm.conf: the file does not exist", api.Config, api.Missing, "/mnt/slurm/slurm.conf"},
		{`waiting for slurm.conf: /mnt/slurm/slurm.conf:3: the included file "/mnt/slurm/nodes.conf" does not exist (and 1 more)`, api.Config, api.Missing, "/mnt/slurm/nodes.conf"},
		{"waiting for slurm.conf: /mnt/slurm/slurm.conf:3: NodeName= has no value; give it one or remove it", api.Config, api.Pending, ""},
		{`waiting for slurm.conf: /mnt/slurm/ready reads "false", not true`, api.Config, api.NotReady, "/mnt/slurm/ready"},
		{"waiting for the munge key: its Secret does not exist, or is empty", api.Munge, api.Pending, ""},
		{"waiting for the node's facts: the relay has not delivered them yet", api.Facts, api.Pending, ""},
		{"waiting for the controller: controller:6817 does not resolve: the DNS server fails or does not answer", api.Controller, api.NotResolved, "controller:6817"},
		{"waiting for the controller: 127.0.0.1:6817 refuses connections; [::1]:7 refuses connections", api.Controller, api.Pending, "127.0.0.1:6817"},
		{"waiting for the controller: 127.0.0.1:6817 listens but is not serving yet; it is starting, or waiting for slurmdbd", api.Controller, api.NotServing, "127.0.0.1:6817"},
		{"waiting for a dependency: [::1]:3306 refuses connections", api.Dependency, api.Pending, "[::1]:3306"},
		{"waiting for the node's old record to go: scontrol says: Protocol authentication error", api.OldRecord, api.Pending, ""},
	} {
		t.Run(c.line, func(t *testing.T) {
			for _, log := range []string{"2026/12/25 17:15:11.324705 " + c.line + warning, "gave up after 2s " + c.line} {
				wait, _ := lastWait(log)
				expect.Equal(t, "the subject", wait.For, c.subject)
				expect.Equal(t, "the cause", wait.Cause, c.cause)
				expect.Equal(t, "the target", wait.Target, c.target)
				expect.Equal(t, "the sentence", wait.Sentence(), c.line)
			}
		})
	}
}
