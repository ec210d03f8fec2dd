package cli

import (
	"context"
	"fmt"
	"path"
	"runtime/debug"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/utils/clock"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/controller/workers"
	"github.com/slurmgate/slurmgate/internal/health"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

func workersCommand() *cobra.Command {
	o := workers.Options{Slurm: scontrol.Local, Socket: api.WorkersSocket, Clock: clock.RealClock{}}
	command := &cobra.Command{
		Use:   "workers",
		Short: "Show Slurm's state on the worker Pods, follow cordons and faults, and roll StatefulSets",
		Long: "Run the worker controller of one Slurm cluster. It needs scontrol and squeue, as root or SlurmUser.\n" +
			"The annotation slurm.manage-workers runs it beside a Pod's Slurm container.",
		Args: cobra.NoArgs,
	}
	cluster := addClusterFlags(command)
	cluster.addNamespace(command, "the namespace of the worker Pods (default: the Pod's own)")
	flags := command.Flags()
	flags.DurationVar(&o.Interval, "interval", 4*time.Second, "how often to ask Slurm while nothing happens")
	flags.StringVar(&o.Reconfigure, "reconfigure", "", "the absolute path of a slurm.conf that a ConfigMap holds: check each edit, and reconfigure Slurm")
	flags.StringVar(&o.Pod, "pod", "", "the name of the Pod that this runs in, for --reconfigure")
	command.MarkFlagsRequiredTogether("reconfigure", "pod")
	flags.StringVar(&o.MetricsAddress, "metrics-bind-address", ":8080", "where to serve /metrics; 0 for nowhere")
	flags.StringVar(&o.HealthAddress, "health-probe-bind-address", "0", "where to serve /healthz and /readyz; 0 for nowhere")
	most := flags.String("max-unhealthy", api.MaxUnhealthy, "how many workers to drain for faults at most, as a number or a percentage")
	signals := flags.String("health-signals", "", "the rows to add to the table of faults and to remove, such as FanFailure,-DiskPressure")
	command.PreRunE = func(*cobra.Command, []string) (err error) {
		if o.MaxUnhealthy, err = annotations.ParseMaxUnavailable(*most); err != nil {
			return fmt.Errorf("--max-unhealthy: %w", err)
		}
		if o.Signals, err = health.Parse(*signals); err != nil {
			return fmt.Errorf("--health-signals: %w", err)
		}
		if o.Interval < time.Second {
			return fmt.Errorf("--interval: %v is less than 1s", o.Interval)
		}
		if o.Reconfigure != "" && (!path.IsAbs(o.Reconfigure) || o.Reconfigure != path.Clean(o.Reconfigure)) {
			return fmt.Errorf("--reconfigure: %.80q is not an absolute path such as /etc/slurm/slurm.conf", o.Reconfigure)
		}
		return nil
	}
	command.RunE = server(func(ctx context.Context, log logr.Logger) error {
		config, namespace, err := cluster.load()
		if err != nil {
			return err
		}
		// Each pass makes garbage for every worker, and it shares a Pod with slurmctld.
		debug.SetGCPercent(25)
		o.Namespace, o.Log = namespace, log
		return workers.Run(ctx, config, o)
	})
	return command
}
