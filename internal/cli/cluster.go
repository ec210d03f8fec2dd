package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/slurmgate/slurmgate/internal/cli/explain"
)

// clusterFlags find the cluster as kubectl does, and in a Pod by its service account.
type clusterFlags struct {
	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
}

func addClusterFlags(command *cobra.Command) *clusterFlags {
	f := &clusterFlags{rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	command.Flags().StringVar(&f.rules.ExplicitPath, "kubeconfig", "", "the kubeconfig file (default: as kubectl, or the Pod's service account)")
	command.Flags().StringVar(&f.overrides.CurrentContext, "context", "", "the kubeconfig's context")
	return f
}

func (f *clusterFlags) addNamespace(command *cobra.Command, usage string) {
	command.Flags().StringVarP(&f.overrides.Context.Namespace, "namespace", "n", "", usage)
	cobra.CheckErr(command.RegisterFlagCompletionFunc("namespace", func(command *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if client, _, err := f.connect(); err == nil {
			if all, err := client.CoreV1().Namespaces().List(command.Context(), metav1.ListOptions{}); err == nil {
				for _, namespace := range all.Items {
					names = append(names, namespace.Name)
				}
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}))
}

// load returns the cluster and the namespace to work in.
func (f *clusterFlags) load() (*rest.Config, string, error) {
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(f.rules, &f.overrides)
	config, err := loader.ClientConfig()
	if err != nil {
		return nil, "", err
	}
	// No client-side rate limit: API Priority and Fairness does that.
	config.QPS = -1
	namespace, _, err := loader.Namespace()
	return config, namespace, err
}

// interactive is load for commands that a person waits for, and so has a timeout.
func (f *clusterFlags) interactive() (*rest.Config, string, error) {
	config, namespace, err := f.load()
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("no cluster is configured; set KUBECONFIG or --kubeconfig")
	}
	if err != nil {
		return nil, "", err
	}
	// The warnings would be about our own trial Pods.
	config.Timeout, config.WarningHandlerWithContext = 30*time.Second, rest.NoWarnings{}
	return config, namespace, nil
}

// connect returns a client for an interactive command.
func (f *clusterFlags) connect() (kubernetes.Interface, string, error) {
	client, _, namespace, err := f.connectWithExec()
	return client, namespace, err
}

// connectWithExec is connect for a command that also looks inside Pods.
func (f *clusterFlags) connectWithExec() (kubernetes.Interface, explain.Exec, string, error) {
	config, namespace, err := f.interactive()
	if err != nil {
		return nil, nil, "", err
	}
	client, err := kubernetes.NewForConfig(config)
	return client, explain.PodExec(config, client), namespace, err
}
