package featuresource

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/slurmgate/slurmgate/featuresource/internal/detect"
	"github.com/slurmgate/slurmgate/featuresource/internal/featurefile"
	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/labels"
	"github.com/slurmgate/slurmgate/internal/version"
)

const usage = `Usage:
  slurmgate-source [flags]           print this node's labels once, as an NFD hook does
  slurmgate-source watch [flags]     keep them in NFD's features.d
  slurmgate-source prepare [flags]   let the caller's group write to features.d

Flags:
`

// options are the command line.
type options struct {
	detect.Options
	command          string
	root, dir        string
	interval, expiry time.Duration
	version          bool
}

// Main runs the command line of slurmgate-source until it is done or ctx ends,
// and returns the exit code.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	o, err := parseOptions(args, stdout)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	code := 2
	if err == nil {
		code, err = 1, run(ctx, o, stdout, slog.New(slog.NewTextHandler(stderr, nil)))
	}
	if err != nil {
		fmt.Fprintln(stderr, "slurmgate-source:", err)
		return code
	}
	return 0
}

func run(ctx context.Context, o options, stdout io.Writer, log *slog.Logger) error {
	switch {
	case o.version:
		_, err := fmt.Fprintln(stdout, "slurmgate-source", version.String())
		return err
	case o.command == "watch":
		return watch(ctx, o, log)
	case o.command == "prepare":
		return featurefile.Prepare(o.dir)
	}
	// NFD discards all that a failing hook printed, so a fault is only a warning.
	features, err := detectAll(o.root, o.Options)
	if err != nil {
		log.Warn("cannot read everything", "error", err)
	}
	_, err = io.WriteString(stdout, format(features))
	return err
}

func parseOptions(args []string, help io.Writer) (options, error) {
	o := options{Options: detect.Options{Catalog: hardware.Builtin()}}
	flags := flag.NewFlagSet("slurmgate-source", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&o.root, "root", "/", "the `folder` that holds the host's sys, proc, etc, usr/local and opt")
	flags.Func("locality", "the node's `site`: edge, cloud or on-prem (default: detected)", func(text string) (err error) {
		o.Site, err = labels.ParseWord(text, labels.Sites)
		return err
	})
	flags.StringVar(&o.dir, "features-dir", featurefile.DefaultDir, "NFD's `folder` of feature files")
	flags.DurationVar(&o.interval, "interval", 3*time.Second, "how often watch looks at the host")
	flags.DurationVar(&o.expiry, "expiry", time.Hour, "how long the labels outlive watch")
	flags.BoolVar(&o.version, "version", false, "print the version")

	// Flags may stand before the command and after it.
	err := flags.Parse(args)
	if o.command = flags.Arg(0); err == nil && o.command != "" {
		err = flags.Parse(flags.Args()[1:])
	}
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(help, usage)
		flags.SetOutput(help)
		flags.PrintDefaults()
		return o, err
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case o.command != "" && o.command != "watch" && o.command != "prepare":
		return o, fmt.Errorf("unknown command %q; see --help", o.command)
	case o.interval <= 0 || o.expiry < 3*o.interval:
		return o, errors.New("--interval must be above zero, and --expiry at least three times as long")
	}
	if info, err := os.Stat(o.root); err != nil || !info.IsDir() {
		return o, fmt.Errorf("--root: %q is not a folder", o.root)
	}
	o.root, err = filepath.Abs(o.root)
	return o, err
}
