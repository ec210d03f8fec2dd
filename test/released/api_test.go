package released

import (
	"context"
	"crypto/tls"
	"io"
	"reflect"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"gomodules.xyz/jsonpatch/v2"
	"k8s.io/client-go/rest"

	"github.com/slurmgate/slurmgate/certs"
	"github.com/slurmgate/slurmgate/featuresource"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/webhook"
)

// hasType compiles only if a function or a field exists, and passes only if its type is exactly Want.
func hasType[Want, Got any](t *testing.T, name string, _ Got) {
	t.Helper()
	expect.Equal(t, "the type of "+name, reflect.TypeFor[Got](), reflect.TypeFor[Want]())
}

func TestPackageWebhookKeepsItsNames(t *testing.T) {
	hasType[func([]byte, *webhook.Config) (webhook.Result, error)](t, "Inject", webhook.Inject)
	hasType[func(string) (*webhook.Config, error)](t, "LoadConfig", webhook.LoadConfig)
	hasType[func([]byte) (*webhook.Config, error)](t, "ParseConfig", webhook.ParseConfig)
	hasType[func(context.Context, webhook.ServeOptions) error](t, "Serve", webhook.Serve)

	var result webhook.Result
	hasType[[]jsonpatch.Operation](t, "Patch", result.Patch)
	hasType[[]string](t, "Warnings", result.Warnings)

	var options webhook.ServeOptions
	hasType[string](t, "ConfigPath", options.ConfigPath)
	hasType[string](t, "CertDir", options.CertDir)
	hasType[string](t, "Address", options.Address)
	hasType[string](t, "HealthAddress", options.HealthAddress)
	hasType[string](t, "MetricsAddress", options.MetricsAddress)
	hasType[time.Duration](t, "DrainTime", options.DrainTime)
	hasType[*rest.Config](t, "Cluster", options.Cluster)
	hasType[[]string](t, "RelayNamespaces", options.RelayNamespaces)
	hasType[string](t, "LeaseNamespace", options.LeaseNamespace)
	hasType[[]string](t, "TopologyLabels", options.TopologyLabels)
	hasType[logr.Logger](t, "Log", options.Log)
}

func TestPackageFeaturesourceKeepsItsNames(t *testing.T) {
	hasType[func(context.Context, []string, io.Writer, io.Writer) int](t, "Main", featuresource.Main)
	hasType[func(string) ([]featuresource.Feature, error)](t, "Detect", featuresource.Detect)

	var feature featuresource.Feature
	hasType[string](t, "Name", feature.Name)
	hasType[string](t, "Value", feature.Value)
	expect.Equal(t, "a Feature can be a map key", reflect.TypeFor[featuresource.Feature]().Comparable(), true)
}

func TestPackageCertsKeepsItsNames(t *testing.T) {
	hasType[func(string, logr.Logger) *certs.Pair](t, "Load", certs.Load)
	hasType[func(*certs.Pair, time.Time) error](t, "Check", (*certs.Pair).Check)
	hasType[func(*certs.Pair, context.Context)](t, "Follow", (*certs.Pair).Follow)
	hasType[func(*certs.Pair, *tls.ClientHelloInfo) (*tls.Certificate, error)](t, "GetCertificate", (*certs.Pair).GetCertificate)
}
