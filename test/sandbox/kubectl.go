package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/test/sandbox/internal/cluster"
)

// Command returns a kubectl command for the sandbox, to be run in the checkout.
func (s *Sandbox) Command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, s.KubectlPath, args...)
	command.Dir = s.root
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "KUBECONFIG=" + s.Kubeconfig, "HOME=" + s.dir.File("kubectl-home")}
	return command
}

// Kubectl returns what kubectl printed.
func (s *Sandbox) Kubectl(ctx context.Context, args ...string) (string, error) {
	return capture(s.Command(ctx, args...))
}

// KubectlInput is Kubectl with text on its standard input.
func (s *Sandbox) KubectlInput(ctx context.Context, input string, args ...string) (string, error) {
	command := s.Command(ctx, args...)
	command.Stdin = strings.NewReader(input)
	return capture(command)
}

// Helm returns what helm printed.
func (s *Sandbox) Helm(ctx context.Context, args ...string) (string, error) {
	helm, err := run(ctx, s.root, filepath.Join(s.root, "scripts", "tool"), "helm")
	if err != nil {
		return "", err
	}
	command := s.Command(ctx, args...)
	command.Path, command.Args[0] = helm, helm
	return capture(command)
}

// Until repeats check until it returns nil. It gives up if the sandbox stops, and after five minutes.
func (s *Sandbox) Until(ctx context.Context, check func() error) error {
	limit := time.After(5 * time.Minute)
	for start := time.Now(); ; {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.keeper.exited:
			return errors.New("the sandbox has stopped")
		case <-limit:
			return fmt.Errorf("gave up waiting: %w", err)
		// Most checks run kubectl, so a wait that lasts asks less often.
		case <-time.After(min(250*time.Millisecond+time.Since(start)/10, 2*time.Second)):
		}
	}
}

// Diagnose returns the Pods, the latest warnings and the end of each log.
func (s *Sandbox) Diagnose(ctx context.Context) string {
	var report strings.Builder
	logs, _ := filepath.Glob(s.dir.File(cluster.LogDir, "*")) // The pattern is valid.
	for _, log := range logs {
		content, _ := os.ReadFile(log) // What cannot be read shows as empty.
		fmt.Fprintf(&report, "--- %s\n", filepath.Base(log))
		for line := range strings.Lines(tail(string(content), 3)) {
			fmt.Fprintf(&report, "%.300s\n", strings.TrimSpace(line))
		}
	}
	for _, query := range []string{"get pods -o wide", "get events --field-selector=type=Warning --sort-by=lastTimestamp"} {
		output, _ := s.Kubectl(ctx, append(strings.Fields(query), "--all-namespaces", "--request-timeout=5s")...)
		fmt.Fprintf(&report, "--- kubectl %s\n%s\n", query, tail(output, 30))
	}
	return report.String()
}
