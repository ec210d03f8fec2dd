package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/cli/manifest"
	"github.com/slurmgate/slurmgate/internal/configcheck"
	"github.com/slurmgate/slurmgate/webhook"
)

func injectCommand() *cobra.Command {
	var files []string
	var configPath, namespace string
	command := &cobra.Command{
		Use:   "inject -f FILE",
		Short: "Show how the webhook changes Pods and workloads",
		Long: `Apply the webhook's own mutation to the Pods and workloads in a manifest, with no
cluster. Other documents pass through, and a ConfigMap's slurm.conf is checked.
If anything would be denied, only the reason is printed, and the exit code is 1.`,
		Example: "  slurmgate inject -f worker.yaml\n  helm template slurm ./chart | slurmgate inject -f - -o json",
		Args:    cobra.NoArgs,
	}
	command.Flags().StringArrayVarP(&files, "filename", "f", nil, "a manifest in YAML or JSON, or - for standard input; repeatable")
	command.Flags().StringVar(&configPath, "config", "", "the webhook's configuration file (default: its defaults)")
	command.Flags().StringVarP(&namespace, "namespace", "n", "", "for objects that name none; without it they get no DNS search domain, and the configuration of the namespace default")
	cobra.CheckErr(command.MarkFlagRequired("filename"))
	output := addOutputFlag(command, formatYAML, formatJSON)

	command.RunE = action(func(command *cobra.Command, _ []string) error {
		config, err := webhook.LoadConfig(configPath)
		if err != nil {
			return err
		}
		var all manifest.Manifest
		denied := false
		for _, file := range files {
			documents, err := readManifest(file, command.InOrStdin())
			if err != nil {
				return err
			}
			denied = !injectAll(documents, config, namespace, command.ErrOrStderr()) || denied
			all = append(all, documents...)
		}
		switch {
		case denied:
			return errReported
		case output.format == formatJSON:
			return writeJSON(command.OutOrStdout(), all)
		}
		return all.WriteYAML(command.OutOrStdout())
	})
	return command
}

func readManifest(file string, stdin io.Reader) (documents manifest.Manifest, err error) {
	var content []byte
	if file == "-" {
		file = "standard input"
		content, err = io.ReadAll(stdin)
	} else {
		content, err = os.ReadFile(file) //nolint:gosec // The user names the file.
	}
	if err != nil {
		return nil, err
	}
	documents, err = manifest.Parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return documents, nil
}

// injectAll patches every Pod in documents, checks every slurm.conf, and reports whether all were allowed.
func injectAll(documents manifest.Manifest, config *webhook.Config, namespace string, stderr io.Writer) bool {
	allowed := true
	for _, document := range documents {
		for _, warning := range document.Warnings {
			report(stderr, "warning: ", warning)
		}
		for _, configMap := range document.ConfigMaps {
			allowed = admitConfigMap(configMap, stderr) && allowed
		}
		for _, pod := range document.Pods {
			result, err := webhook.Inject(pod.In(namespace), config)
			for _, warning := range result.Warnings {
				report(stderr, "warning: "+pod.Owner+": ", warning)
			}
			document.Apply(pod, result.Patch)
			if err != nil {
				allowed = false
				report(stderr, "error: "+pod.Owner+": ", err.Error())
			}
		}
	}
	return allowed
}

func admitConfigMap(configMap *corev1.ConfigMap, stderr io.Writer) (allowed bool) {
	verdict, owner := configcheck.Admit(configMap), "configmap/"+configMap.Name+": "
	for _, warning := range verdict.Warnings {
		report(stderr, "warning: "+owner, warning)
	}
	if verdict.Refusal != nil {
		report(stderr, "error: "+owner, verdict.Refusal.Error())
	}
	return verdict.Refusal == nil
}
