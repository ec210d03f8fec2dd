package gate_test

import (
	"os"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/fakectld"
)

const authSlurm = "AuthType=auth/slurm\nCredType=cred/slurm\n"

func TestTheKeyOfAuthSlurmIsAwaitedAndHidden(t *testing.T) {
	t.Parallel()
	secret, parent := t.TempDir(), t.TempDir()
	expect.NoError(t, os.Chmod(parent, 0o777))
	output := run(t.Context(), "wait", "--role=accounting", "--auth-secret="+secret, "--restrict="+parent)
	expect.Eventually(t, "waiting for the key of auth/slurm: its Secret does not exist, or is empty [reason=AuthKey/Missing]", output)
	expect.WriteFile(t, secret+"/munge.key", "other")
	expect.Eventually(t, "its Secret has munge.key; name the key slurm.jwks or slurm.key [reason=AuthKey/Invalid]", output)
	expect.WriteFile(t, secret+"/slurm.jwks", "{}")
	expect.WriteFile(t, secret+"/slurm.key", "good, but Slurm prefers the other")
	expect.Eventually(t, "slurm.jwks in its Secret: it is not JSON like", output)
	expect.NoError(t, os.Remove(secret+"/slurm.jwks"))
	expect.Eventually(t, "exit 0", output)
	info, err := os.Stat(parent)
	expect.NoError(t, err)
	expect.Equal(t, "the mode", info.Mode().Perm(), 0o700)
}

func TestTheKeyMustSuitTheConfiguration(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lines string
		mode  os.FileMode
		want  string
	}{
		"munge by default":          {"", 0o400, "needs AuthType=auth/slurm and CredType=cred/slurm"},
		"no CredType":               {"AuthType=auth/slurm\n", 0o400, "[reason=AuthKey/Invalid target="},
		"the short form":            {"authtype=slurm\r\ncredtype = slurm\r\nSlurmUser=root\r\n", 0o400, "exit 0"},
		"an include in the image":   {"Include /opt/auth.conf\n", 0o400, "exit 0"},
		"SlurmUser without fsGroup": {authSlurm + "SlurmUser=slurm\n", 0o400, "fsGroup to that user's group [reason=AuthKey/Unreadable]"},
		"SlurmUser with fsGroup":    {authSlurm + "SlurmUser=slurm\n", 0o440, "exit 0"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			expect.WriteFile(t, dir+"/slurm.conf", confFor(fakectld.Absent(t))+c.lines)
			expect.WriteFile(t, dir+"/slurm.key", "key")
			expect.NoError(t, os.Chmod(dir+"/slurm.key", c.mode))
			expect.Eventually(t, c.want, run(t.Context(), "wait", "--role=controller", "--config="+dir+"/slurm.conf", "--mount="+dir, "--auth-secret="+dir))
		})
	}
}
