package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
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
}

// load returns the cluster and the namespace to work in.
func (f *clusterFlags) load() (*rest.Config, string, error) {
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(f.rules, &f.overrides)
	config, err := loader.ClientConfig()
	if err != nil {
		return nil, "", err
	}
	// The API server shares out its own time.
	config.QPS = -1
	namespace, _, err := loader.Namespace()
	return config, namespace, err
}
