package featurefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"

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
		{"nothing new", "a=1\n", "13:00:00", 3 * time.Second},
		{"still nothing", "a=1\n", "13:00:00", 19 * time.Minute},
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

func TestNFDGetsOneEventForAWriteAndOneLater(t *testing.T) {
	file, now := File{Dir: t.TempDir(), Lifetime: time.Hour}, time.Now()
	expect.NoError(t, file.Update("a=1\n", now))
	watcher, err := fsnotify.NewWatcher()
	expect.NoError(t, err)
	defer watcher.Close()
	expect.NoError(t, watcher.Add(file.Dir))

	for seconds := range 5 {
		expect.NoError(t, file.Update("a=2\n", now.Add(time.Duration(seconds)*time.Second)))
	}
	expect.NoError(t, os.Mkdir(file.Dir+"/end", 0o700))
	for _, want := range []string{"CREATE slurmgate", "CHMOD slurmgate", "CREATE end"} {
		if event := <-watcher.Events; event.Op.String()+" "+filepath.Base(event.Name) != want {
			t.Fatalf("got %v, want %s", event, want)
		}
	}
}

func TestUninstallUndoesEverythingAndNothingElse(t *testing.T) {
	features, hooks := t.TempDir(), t.TempDir()
	expect.NoError(t, os.Chmod(features, 0o755))
	expect.WriteFile(t, features+"/theirs", "")
	expect.NoError(t, errors.Join(Prepare(features), InstallHook(hooks), (&File{Dir: features}).Update("a=1\n", time.Now())))
	state := func() string {
		info, err := os.Stat(features)
		expect.NoError(t, err)
		var names []string
		for _, dir := range []string{features, hooks} {
			found, _ := fs.Glob(os.DirFS(dir), "*")
			names = append(names, found...)
		}
		return fmt.Sprint(info.Mode(), names)
	}
	expect.Contains(t, state(), "dtrwxrwxr-x [.slurmgate slurmgate theirs .slurmgate slurmgate]")
	for range 2 {
		expect.NoError(t, Uninstall(features, hooks))
		expect.Contains(t, state(), "drwxr-xr-x [theirs]")
	}
}
