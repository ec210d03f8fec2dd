package impact_test

import (
	"regexp"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm/impact"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestWhatNeedsARestart(t *testing.T) {
	allButNames := regexp.MustCompile(`^on Slurm \S+ | \(\S+\)|,| needs a restart.*`)
	for _, c := range []struct{ was, is, on2205, on2311 string }{
		{"", "KillWait=31\nPartitionName=b", "", ""},
		{"", "SlurmdPort=6818\nauthtype=Auth/Munge\nSlurmUser=root # a\nStateSaveLocation=/var/spool/", "", ""},
		{"SlurmdPort=1", "SlurmdPort=2\r\nSlurmdPort=\"1\"\r\n", "", ""},
		{"SelectTypeParameters=CR_Core,CR_LLN", "SelectTypeParameters=cr_lln,CR_CORE", "", ""},
		{"NodeName=a Feature=x", "NodeName=a Feature=y Weight=2", "", ""},
		{"", "SlurmctldPort=7000\nAuthType=auth/slurm", "AuthType SlurmctldPort", "AuthType SlurmctldPort"},
		{"", "Include test.conf", "SlurmdPort", "SlurmdPort"},
		{"ClusterName=Test", "ClusterName=Test\nInclude %c.conf", "SlurmdPort", "SlurmdPort"},
		{"SlurmctldHost=a", "SlurmctldHost=b\nSlurmctldHost=a", "SlurmctldHost", "SlurmctldHost"},
		{"", "CommunicationParameters=block_null_hash,enableipv6", "CommunicationParameters=EnableIPv6", "CommunicationParameters=EnableIPv6"},
		{"", "SelectType=select/cons_tres", "SelectType", ""},
		{"NodeName=a[1-2]", "NodeName=a[1-3]", "NodeName", ""},
		{"GresTypes=gpu", "", "GresTypes", ""},
		{"", "SlurmctldParameters=enable_configless", "SlurmctldParameters=enable_configless", ""},
	} {
		t.Run(c.is, func(t *testing.T) {
			const included = "SlurmdPort=1\nInclude test.conf"
			for release, want := range map[lint.Release]string{0: c.on2205, 2205: c.on2205, 2311: c.on2311} {
				restart, needed := impact.Of(config(c.was, "test.conf", included), config(c.is, "test.conf", included), release).Restart()
				expect.Equal(t, release.String(), allButNames.ReplaceAllString(restart.String(), ""), want)
				expect.Equal(t, "whether it is needed", needed, want != "")
			}
		})
	}
}

func TestARestartSaysWhoMustRestart(t *testing.T) {
	restart, _ := impact.Of(config(""), config("\nStateSaveLocation=/a"), 2411).Restart()
	expect.Equal(t, "the workers", restart.Workers, false)
	expect.Equal(t, "the message", restart.String(), "on Slurm 24.11, StateSaveLocation (/etc/slurm.conf:2) needs a restart of slurmctld. Delete the Pods, or undo the change")
	restart, _ = impact.Of(config("SlurmdPort=1"), config(""), 2411).Restart()
	expect.Equal(t, "the workers", restart.Workers, true)
	expect.Contains(t, restart.String(), "SlurmdPort needs a restart of slurmctld and of every worker")
}
