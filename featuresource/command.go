package featuresource

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/slurmgate/slurmgate/featuresource/internal/featurefile"
	"github.com/slurmgate/slurmgate/internal/version"
)

// invocation is what a command runs with.
type invocation struct {
	options
	stdout io.Writer
	log    *slog.Logger
}

type command struct {
	name, about string
	run         func(context.Context, invocation) error
}

var commands = []command{
	{"", "print this node's labels once, as an NFD hook does", printOnce},
	{"watch", "keep them in NFD's features.d", func(ctx context.Context, in invocation) error {
		return watch(ctx, in.options, in.log)
	}},
	{"prepare", "let the caller's group write to features.d", func(_ context.Context, in invocation) error {
		return featurefile.Prepare(in.dir)
	}},
	{"install-hook", "copy this program into source.d, for NFD up to 0.16", func(_ context.Context, in invocation) error {
		return featurefile.InstallHook(in.hooksDir)
	}},
	{"uninstall", "remove the feature file and the hook", func(_ context.Context, in invocation) error {
		return featurefile.Uninstall(in.dir, in.hooksDir)
	}},
	{"idle", "wait for SIGTERM, in a DaemonSet whose init container did the work", func(ctx context.Context, _ invocation) error {
		<-ctx.Done()
		return nil
	}},
}

func findCommand(name string) (command, bool) {
	if i := slices.IndexFunc(commands, func(c command) bool { return c.name == name }); i >= 0 {
		return commands[i], true
	}
	return command{}, false
}

func writeUsage(w io.Writer) {
	fmt.Fprintln(w, "Usage:")
	for _, c := range commands {
		fmt.Fprintf(w, "  slurmgate-source %-14s%s\n", c.name, c.about)
	}
	fmt.Fprintln(w, "\nFlags:")
}

// Main runs the command line of slurmgate-source until it is done or ctx ends,
// and returns the exit code.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	o, err := parseOptions(args, stdout)
	code := 2
	switch {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
	case o.version:
		fmt.Fprintln(stdout, "slurmgate-source", version.String())
	default:
		code, err = 1, o.command.run(ctx, invocation{o, stdout, slog.New(slog.NewTextHandler(stderr, nil))})
	}
	if err != nil {
		fmt.Fprintln(stderr, "slurmgate-source:", err)
		return code
	}
	return 0
}

func printOnce(_ context.Context, in invocation) error {
	r := probeOnce(in.root, in.Options)
	// NFD discards all that a failing hook printed, so an error is only a warning.
	warnOfErrors(in.log, r, report{})
	if in.explain {
		return r.explain(in.stdout)
	}
	_, err := io.WriteString(in.stdout, r.lines())
	return err
}
