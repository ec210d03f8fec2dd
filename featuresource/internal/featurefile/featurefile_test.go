package featurefile

import (
	"os"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestTheFileIsWrittenOnlyForAChangeOrARenewal(t *testing.T) {
	file := File{Dir: t.TempDir(), Lifetime: time.Hour}
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for _, step := range []struct {
		why, lines, expires string
		after               time.Duration
	}{
		{"the first write", "a=1\n", "13:00:00", 0},
		{"too early for the echo", "a=1\n", "13:00:00", time.Second},
		{"the echo", "a=1\n", "13:00:03", 3 * time.Second},
		{"nothing new", "a=1\n", "13:00:03", 19 * time.Minute},
		{"the renewal", "a=1\n", "13:21:00", 21 * time.Minute},
		{"a change", "a=2\n", "13:22:00", 22 * time.Minute},
	} {
		expect.NoError(t, file.Update(step.lines, noon.Add(step.after)))
		want := "# +expiry-time=2030-01-01T" + step.expires + "Z\n" + step.lines
		if got := expect.ReadFile(t, file.Dir+"/slurmgate"); got != want {
			t.Errorf("%s: got %q, want %q", step.why, got, want)
		}
	}
}

func TestADeletedFileComesBackReadableByNFD(t *testing.T) {
	file, now := File{Dir: t.TempDir(), Lifetime: time.Hour}, time.Now()
	expect.NoError(t, file.Update("a=1\n", now))
	expect.NoError(t, os.Remove(file.Dir+"/slurmgate"))
	expect.NoError(t, file.Update("a=1\n", now))
	info, err := os.Stat(file.Dir + "/slurmgate")
	expect.NoError(t, err)
	if info.Mode() != 0o644 {
		t.Errorf("the mode is %v", info.Mode())
	}
}
