package gate_test

import (
	"os"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/fakectld"
)

func TestOnlyThisPodsFactsOpenTheGate(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	expect.WriteFile(t, dir+"/uid", "mine")
	expect.WriteFile(t, dir+"/facts-for", "")
	output := run(t.Context(), "wait", "--role=accounting", "--node-facts="+dir)
	expect.Eventually(t, "waiting for the node's facts: the relay has not delivered them yet", output)
	expect.WriteFile(t, dir+"/facts-for", "the original's")
	expect.Eventually(t, "another Pod's", output)
	expect.WriteFile(t, dir+"/facts-for", "mine")
	expect.Eventually(t, "exit 0", output)
}

func TestTheMungeKeyIsAwaitedAndStagedForItsUserAlone(t *testing.T) {
	t.Parallel()
	secret, staged, key := t.TempDir(), t.TempDir(), strings.Repeat("\x00\r\n ", 8)
	args := []string{"wait", "--role=accounting", "--munge-secret=" + secret, "--stage-munge-key=" + staged}
	output := run(t.Context(), args...)
	expect.Eventually(t, "waiting for the munge key: its Secret does not exist", output)
	expect.WriteFile(t, secret+"/key", "short")
	expect.Eventually(t, "key in its Secret has 5 bytes, and munged needs at least 32", output)
	expect.WriteFile(t, secret+"/jwt", "other")
	expect.Eventually(t, "its Secret has jwt, key; name the key munge.key", output)
	expect.WriteFile(t, secret+"/..data/munge.key", key)
	expect.NoError(t, os.Symlink("..data/munge.key", secret+"/munge.key"))
	expect.Eventually(t, "exit 0", output)

	expect.Eventually(t, "exit 0", run(t.Context(), args...))
	info, err := os.Lstat(staged + "/munge.key")
	expect.NoError(t, err)
	expect.Equal(t, "the mode", info.Mode(), 0o600)
	expect.Equal(t, "the key", expect.ReadFile(t, staged+"/munge.key"), key)
}

func TestAPodWithGPUsIsWarnedOfAConfigWithout(t *testing.T) {
	t.Parallel()
	dir, config := t.TempDir(), confFor(fakectld.Start(t, fakectld.Serving).Endpoint)
	warnings := func(flags ...string) string {
		output := run(t.Context(), append([]string{"wait", "--role=worker", "--config=" + dir + "/slurm.conf"}, flags...)...)
		expect.Eventually(t, "exit 0", output)
		var found []string
		for _, warning := range []string{"lacks GresTypes=gpu", "gres.conf"} {
			if strings.Contains(output(), warning) {
				found = append(found, warning)
			}
		}
		return strings.Join(found, ", ")
	}
	expect.WriteFile(t, dir+"/slurm.conf", config+"GresTypes=mps\n")
	expect.Equal(t, "no GPUs", warnings(), "")
	expect.Equal(t, "neither", warnings("--gpus"), "lacks GresTypes=gpu, gres.conf")
	expect.WriteFile(t, dir+"/slurm.conf", config+"grestypes=mps,gpu\n")
	expect.Equal(t, "no gres.conf", warnings("--gpus"), "gres.conf")
	expect.Equal(t, "one that may be in the image", warnings("--gpus", "--mount=/etc/slurm/slurm.conf="+dir+"/slurm.conf"), "")
	expect.WriteFile(t, dir+"/gres.conf", "")
	expect.Equal(t, "both", warnings("--gpus"), "")
}
