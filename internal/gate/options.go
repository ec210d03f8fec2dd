package gate

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

const defaultTerminationLog = "/dev/termination-log"

// options are the flags of the wait command.
type options struct {
	Role           slurm.Role
	Config         string
	Mounts         mounts
	Controllers    []slurm.Endpoint
	WaitFor        slurm.Dependencies
	Timeout        time.Duration
	GPUs           bool
	NodeFacts      string
	MungeSecret    string
	StageMungeKey  string
	AuthSecret     string
	Restrict       string
	CopyConfig     string
	Install        string
	TerminationLog string
}

// parseOptions reads args. For --help it writes to help and returns flag.ErrHelp.
func parseOptions(args []string, help io.Writer) (options, error) {
	var o options
	flags := flag.NewFlagSet("wait", flag.ContinueOnError)
	flags.Func("role", "the Pod's `role`: controller, worker, login, accounting or rest", into(&o.Role, slurm.ParseRole))
	flags.StringVar(&o.Config, "config", "", "wait until this slurm.conf `file` is ready")
	flags.Func("controller", "the controllers, a `list` of host[:port], primary first (default: those in slurm.conf)", into(&o.Controllers, slurm.ParseEndpoints))
	flags.Func("wait-for", "more to wait for, a `list` of accounting or host:port", into(&o.WaitFor, slurm.ParseDependencies))
	flags.Func("timeout", "give up after this `duration` (default: never)", into(&o.Timeout, slurm.ParseTimeout))
	flags.Func("mount", "Slurm's `path[=path in the gate]`; repeatable; includes outside every mount are not checked", o.Mounts.add)
	flags.BoolVar(&o.GPUs, "gpus", false, "the Pod has GPUs: warn if the configuration has no place for them")
	flags.StringVar(&o.NodeFacts, "node-facts", "", "wait until the files uid and facts-for in this `directory` agree")
	flags.StringVar(&o.MungeSecret, "munge-secret", "", "wait until this `directory` holds a munge key")
	flags.StringVar(&o.StageMungeKey, "stage-munge-key", "", "once open, copy that key into this `directory`, for munged")
	flags.StringVar(&o.AuthSecret, "auth-secret", "", "wait until this `directory` holds a valid slurm.jwks or slurm.key")
	flags.StringVar(&o.Restrict, "restrict", "", "once open, close this `directory` to all other users")
	flags.StringVar(&o.CopyConfig, "copy-config", "", "once open, copy the files beside slurm.conf into this `directory`")
	flags.StringVar(&o.Install, "install", "", "copy this program into this `directory`, for a later container to run")
	flags.StringVar(&o.TerminationLog, "termination-log", defaultTerminationLog, "the `file` that takes the reason for giving up")

	switch err := parseFlags(flags, args, "--role ROLE [flags]", noOperand, help); {
	case err != nil:
		return o, err
	case o.StageMungeKey != "" && o.MungeSecret == "":
		return o, errors.New("--stage-munge-key needs --munge-secret")
	case o.Role == "":
		return o, errors.New("--role is required")
	case o.Config != "":
		o.Config = filepath.Clean(o.Config)
	case o.Role.NeedsController() && len(o.Controllers) == 0:
		return o, fmt.Errorf("the role %s waits for a controller; give --config or --controller", o.Role)
	case o.WaitFor.Accounting || o.CopyConfig != "":
		return o, errors.New("--wait-for accounting and --copy-config need --config")
	}
	return o, nil
}

// operand is what follows the flags, as the usage line has it.
type operand string

const (
	noOperand      operand = ""
	commandOperand operand = " [-- COMMAND...]"
)

func parseFlags(flags *flag.FlagSet, args []string, synopsis string, rest operand, help io.Writer) error {
	flags.SetOutput(io.Discard)
	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(help, "Usage: slurmgate-gate", flags.Name(), synopsis+string(rest))
		flags.SetOutput(help)
		flags.PrintDefaults()
	}
	switch {
	case err != nil:
		return err
	case rest == noOperand && flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	return nil
}

// into makes a flag's handler from a parser. An empty value leaves the flag unset.
func into[T any](target *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		if strings.TrimSpace(text) != "" {
			*target, err = parse(text)
		}
		return err
	}
}
