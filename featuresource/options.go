package featuresource

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/slurmgate/slurmgate/featuresource/internal/detect"
	"github.com/slurmgate/slurmgate/featuresource/internal/featurefile"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/reload"
)

// options are the command line.
type options struct {
	detect.Options
	command                       command
	root, dir, hooksDir           string
	gpuTable                      *reload.Files[hardware.Catalog]
	interval, expiry              time.Duration
	metricsAddress, healthAddress string
	explain, version              bool
}

// parseOptions reads args. For --help it writes to help and returns flag.ErrHelp.
func parseOptions(args []string, help io.Writer) (options, error) {
	var o options
	flags := flag.NewFlagSet("slurmgate-source", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&o.root, "root", "/", "the `directory` that holds the host's sys, proc, etc, usr/local and opt")
	flags.Func("locality", "the node's `site`: edge, cloud or on-prem (default: detected)", func(text string) (err error) {
		o.Site, err = labels.ParseWord(text, labels.Sites)
		return err
	})
	var gpuTable string
	flags.StringVar(&gpuTable, "gpu-table", "", "a `file` with more GPU models; watch reloads it")
	flags.BoolVar(&o.Skippy, "skippy", false, "add skippy-daemon's capability labels")
	flags.BoolVar(&o.explain, "explain", false, "show each label beside the file that it came from")
	flags.StringVar(&o.dir, "features-dir", featurefile.DefaultDir, "NFD's `directory` of feature files")
	flags.StringVar(&o.hooksDir, "hooks-dir", featurefile.DefaultHooksDir, "NFD's `directory` of hooks")
	flags.DurationVar(&o.interval, "interval", 3*time.Second, "how often watch looks at the host")
	flags.DurationVar(&o.expiry, "expiry", time.Hour, "how long a label outlives watch, or the last time that it could be read")
	flags.StringVar(&o.metricsAddress, "metrics-bind-address", "", "the `address` where watch serves /metrics")
	flags.StringVar(&o.healthAddress, "health-probe-bind-address", "", "the `address` where watch serves /healthz")
	flags.BoolVar(&o.version, "version", false, "print the version")

	// Flags may stand before the command and after it.
	err := flags.Parse(args)
	name := flags.Arg(0)
	if err == nil && name != "" {
		err = flags.Parse(flags.Args()[1:])
	}
	var known bool
	o.command, known = findCommand(name)
	switch {
	case errors.Is(err, flag.ErrHelp):
		writeUsage(help)
		flags.SetOutput(help)
		flags.PrintDefaults()
		return o, err
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case !known:
		return o, fmt.Errorf("unknown command %q; see --help", name)
	case o.explain && name != "":
		return o, errors.New("--explain goes without a command")
	case o.interval <= 0 || o.expiry < 3*o.interval:
		return o, errors.New("--interval must be above zero, and --expiry at least three times as long")
	}
	if info, err := os.Stat(o.root); err != nil || !info.IsDir() {
		return o, fmt.Errorf("--root: %q is not a directory", o.root)
	}
	if o.root, err = filepath.Abs(o.root); err != nil {
		return o, err
	}
	o.gpuTable = hardware.Load(gpuTable)
	o.Catalog, err = o.gpuTable.Current()
	return o, err
}
