package sandbox

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// builder makes the sandbox's programs and images, and keeps them for next time.
type builder struct {
	// root is the checkout.
	root string
	// cache must be readable by everyone: the sandbox's root is an unprivileged user on the host.
	cache string
	say   func(message string)
}

func newBuilder(ctx context.Context, say func(string)) (*builder, error) {
	cache, err := cacheDir()
	if err != nil {
		return nil, err
	}
	root, err := run(ctx, "", "go", "list", "-m", "-f", "{{.Dir}}", "github.com/slurmgate/slurmgate")
	if err != nil {
		return nil, err
	}
	return &builder{root: root, cache: cache, say: say}, os.MkdirAll(cache, 0o755)
}

// cacheDir gives users other than root a cache of their own, because they cannot write to /var/cache.
func cacheDir() (string, error) {
	if dir := os.Getenv("SLURMGATE_CACHE"); dir != "" {
		return dir, nil
	}
	if os.Geteuid() == 0 {
		return "/var/cache/slurmgate", nil
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "slurmgate", "builds"), err
}

func lockDir(dir string, how int) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), how); err != nil {
		_ = file.Close() // It was only read.
		return nil, err
	}
	return file, nil
}

// artifact is something that is slow to make.
type artifact struct {
	name string
	// doing is the progress message.
	doing string
	// sources are the files and directories of the checkout that it is made from,
	// and recipe is whatever else decides its content.
	sources []string
	recipe  string
	make    func(dir string) error
}

// get returns the directory of an artifact, making it if its inputs are new.
func (b *builder) get(a artifact) (string, error) {
	key, err := b.fingerprint(a)
	if err != nil {
		return "", err
	}
	versions := filepath.Join(b.cache, a.name)
	// The lock is for this artifact only, so that one slow build does not block the users of the others.
	if err := os.MkdirAll(versions+".lock", 0o755); err != nil {
		return "", err
	}
	lock, err := lockDir(versions+".lock", syscall.LOCK_EX)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	dir := filepath.Join(versions, key)
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	b.say(a.doing)
	// This removes earlier versions, and what an interrupted run left.
	if err := os.RemoveAll(versions); err != nil {
		return "", err
	}
	partial := dir + ".partial"
	if err := os.MkdirAll(partial, 0o755); err != nil {
		return "", err
	}
	if err := a.make(partial); err != nil {
		return "", fmt.Errorf("%s: %w", a.name, err)
	}
	return dir, os.Rename(partial, dir)
}

func (b *builder) fingerprint(a artifact) (string, error) {
	hash := sha256.New()
	fmt.Fprintln(hash, a.recipe, runtime.GOARCH)
	checkout := os.DirFS(b.root)
	for _, source := range a.sources {
		err := fs.WalkDir(checkout, source, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || strings.HasSuffix(path, "_test.go") || strings.Contains(path, "/testdata/") {
				return err
			}
			content, err := fs.ReadFile(checkout, path)
			fmt.Fprintf(hash, "%s %x\n", path, sha256.Sum256(content))
			return err
		})
		if err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil)), nil
}

// run returns what a command printed. Go builds are static, and share one build cache with the images'.
func run(ctx context.Context, dir string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Dir = dir
	command.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "DEBIAN_FRONTEND=noninteractive")
	// Interrupted, not killed, apt and mmdebstrap undo their locks and mounts.
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) }
	command.WaitDelay = 30 * time.Second
	return capture(command)
}

// capture returns a command's standard output, or an error with its standard error.
func capture(command *exec.Cmd) (string, error) {
	var stdout, stderr strings.Builder
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%.300s: %w\n%s%s", strings.Join(command.Args, " "), err, tail(stdout.String(), 15), tail(stderr.String(), 30))
	}
	return strings.TrimSpace(stdout.String()), nil
}

func tail(text string, lines int) string {
	all := strings.SplitAfter(text, "\n")
	return strings.Join(all[max(0, len(all)-lines-1):], "")
}
