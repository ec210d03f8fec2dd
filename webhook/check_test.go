package webhook_test

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
)

type warningLog struct{ strings.Builder }

func (w *warningLog) HandleWarningHeader(_ int, _, text string) { w.WriteString(text + "\n") }

func TestTheAPIServerHasSlurmConfChecked(t *testing.T) {
	const (
		good = "ClusterName=lab\nSlurmctldHost=ctl\nPartitionName=long Nodes=ALL MaxTime=1000\nMaxNodeCount=8\nTreeWidth=65533\nSelectType=select/cons_tres\n"
		bad  = "ClusterName=lab\nSlurmctldHost=ctl\nPartitionName=long Nodes=ALL MaxTme=1000\n"
	)
	s, cluster := newServer(t, ""), apiserver.New(t, apiserver.Options{})
	// The API server checks the certificate against the address that it dials.
	host, _, _ := strings.Cut(s.Address, ":")
	certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	expect.NoError(t, err)
	expect.WriteFile(t, s.CertDir+"/tls.crt", string(certificate))
	expect.WriteFile(t, s.CertDir+"/tls.key", string(key))
	cluster.ApplyFiles(t, "manifests/base/namespace.yaml", "manifests/base/relay.yaml")
	s.Cluster, s.DrainTime = cluster.ServiceAccount("slurmgate-system", "slurmgate-webhook"), 0
	s.start()
	// The shipped registration, with this server in place of the Service.
	registration := regexp.MustCompile(`service: \{.*path: (\S+)\}`).ReplaceAllString(expect.ReadFile(t, "../manifests/base/admission.yaml"),
		fmt.Sprintf("url: https://%s$1\n      caBundle: %s", s.Address, base64.StdEncoding.EncodeToString(certificate)))
	registration = strings.ReplaceAll(registration, "timeoutSeconds: 2", "timeoutSeconds: 30") // A busy machine must not look like a webhook that is down.
	cluster.Apply(t, registration)

	var warnings warningLog
	config := rest.CopyConfig(cluster.Config)
	config.WarningHandler = &warnings
	configMaps := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps("default")
	said := func(_ *corev1.ConfigMap, err error) string {
		defer warnings.Reset()
		return fmt.Sprintf("%serror: %v", &warnings, err)
	}
	const silent = "error: <nil>"
	object := func(mode, key, content string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "slurm", Annotations: map[string]string{"slurm.check": mode}}, Data: map[string]string{key: content}}
	}
	try := func(c *corev1.ConfigMap) string {
		return said(configMaps.Create(t.Context(), c, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}))
	}
	update := func(c *corev1.ConfigMap) string {
		return said(configMaps.Update(t.Context(), c, metav1.UpdateOptions{}))
	}

	expect.Eventually(t, `denied the request: slurm.conf:3: no Slurm release has the key "MaxTme"`, func() string { return try(object("strict", "slurm.conf", bad)) })
	expect.Equal(t, "a good file", try(object("strict", "slurm.conf", good)), silent)
	expect.Equal(t, "with the check off", try(object("off", "slurm.conf", bad)), silent)
	expect.Equal(t, "another file", try(object("strict", "other.conf", bad)), silent)
	binary := object("strict", "", "")
	binary.Data, binary.BinaryData = nil, map[string][]byte{"slurm.conf": []byte("\xff\xfeC\x00")}
	expect.Contains(t, try(binary), "denied", "UTF-16")

	expect.Contains(t, said(configMaps.Create(t.Context(), object("", "slurm.conf", bad), metav1.CreateOptions{})), `(did you mean "MaxTime"?)`, silent)
	stored := object("strict", "slurm.conf", bad)
	expect.Contains(t, update(stored), "MaxTme", silent)
	stored.Labels = map[string]string{"synced": "true"}
	expect.Equal(t, "relabelling", update(stored), silent)
	expect.Contains(t, update(object("strict", "slurm.conf", bad+"KillWait=5\n")), "denied")

	for _, name := range lint.FileNames {
		expect.Contains(t, try(object("strict", name, "SwitchName=a Nodes=b\njunk")), "denied", name)
	}

	// The real path of a Pod: it is injected, the relay makes its copy, and its gate opens.
	cluster.Apply(t, "{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: default, annotations: {slurm.role: login, slurm.config: slurm}}, spec: {"+plain+"}}")
	expect.Equal(t, "the mended file", update(object("", "slurm.conf", good)), silent)
	dryUpdate := func(c *corev1.ConfigMap) string {
		return said(configMaps.Update(t.Context(), c, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}}))
	}
	expect.Eventually(t, silent, func() string {
		return said(configMaps.Get(t.Context(), api.AcceptedPrefix+"slurm", metav1.GetOptions{}))
	})
	expect.Contains(t, dryUpdate(object("", "slurm.conf", bad)), "MaxTme", silent)
	_, err = cluster.Clientset.CoreV1().Pods("default").Patch(t.Context(), "p", types.MergePatchType, []byte(`{"status":{"phase":"Running"}}`), metav1.PatchOptions{}, "status")
	expect.NoError(t, err)
	expect.Eventually(t, "Running Slurm Pods use this ConfigMap", func() string { return dryUpdate(object("", "slurm.conf", bad)) })
	expect.Contains(t, dryUpdate(object("", "other.conf", good)), "the edit removes this key")
	expect.Contains(t, dryUpdate(object("warn", "slurm.conf", bad)), "MaxTme", silent)

	// As a worker controller would, note the release on the copy.
	source, err := configMaps.Get(t.Context(), "slurm", metav1.GetOptions{})
	expect.NoError(t, err)
	kept := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q,%q:"22.05"}},"data":{"slurm.conf":"junk"}}`, api.KeptAnnotation, source.UID, api.ReleaseAnnotation)
	expect.Equal(t, "a write of the copy", said(configMaps.Patch(t.Context(), api.AcceptedPrefix+"slurm", types.MergePatchType, kept, metav1.PatchOptions{})), silent)
	expect.Eventually(t, "refused for Slurm 22.05", func() string { return dryUpdate(object("", "slurm.conf", good+"TLSType=tls/none\n")) })

	// A webhook that is down blocks nothing.
	cluster.Apply(t, strings.ReplaceAll(registration, s.Address, expect.FreeAddress()))
	expect.EventuallyEqual(t, "while it is down", func() string { return update(object("strict", "slurm.conf", bad+"KillWait=6\n")) }, silent)

	// If failures refuse, a ConfigMap that passes was never sent.
	cluster.Apply(t, strings.NewReplacer(s.Address, expect.FreeAddress(), "failurePolicy: Ignore", "failurePolicy: Fail").Replace(registration))
	expect.Eventually(t, "failed calling webhook", func() string { return update(object("", "slurm.conf", good)) })
	other := object("strict", "other.conf", bad)
	other.Name = "other"
	expect.Equal(t, "another ConfigMap", try(other), silent)
	expect.Equal(t, "an empty ConfigMap", try(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "empty-"}}), silent)
	other.Name, other.Data = api.PreviousPrefix+"slurm", map[string]string{"slurm.conf": bad}
	expect.Equal(t, "a copy", try(other), silent)
}
