package webhook_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/client-go/util/cert"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/webhook"
)

// server is a running webhook.
type server struct {
	*testing.T
	webhook.ServeOptions
	log    expect.Buffer
	client *http.Client
	stop   context.CancelFunc
}

func startServer(t *testing.T, config string) *server {
	t.Helper()
	return newServer(t, config).start()
}

func newServer(t *testing.T, config string) *server {
	t.Helper()
	dir := t.TempDir()
	s := &server{T: t, ServeOptions: webhook.ServeOptions{
		ConfigPath: dir + "/config.yaml", CertDir: dir, Address: expect.FreeAddress(), HealthAddress: expect.FreeAddress(), MetricsAddress: expect.FreeAddress(), DrainTime: time.Hour,
	}}
	s.Log = logr.FromSlogHandler(slog.NewTextHandler(&s.log, nil))
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	expect.NoError(t, err)
	expect.WriteFile(t, dir+"/tls.crt", string(certificate))
	expect.WriteFile(t, dir+"/tls.key", string(key))
	expect.WriteFile(t, s.ConfigPath, config)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	s.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"}}}
	return s
}

func (s *server) start() *server {
	ctx, stop := context.WithCancel(s.Context())
	s.stop = stop
	go func() { fmt.Fprintln(&s.log, "ended:", webhook.Serve(ctx, s.ServeOptions)) }()
	return s
}

// call returns the whole reply as text, or the error.
func (s *server) call(method, url string, body []byte) string {
	request, err := http.NewRequestWithContext(s.Context(), method, url, bytes.NewReader(body))
	expect.NoError(s.T, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := s.client.Do(request)
	if err != nil {
		return err.Error() + "\n" + s.log.String()
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	expect.NoError(s.T, err)
	var review admissionv1.AdmissionReview
	if json.Unmarshal(content, &review) == nil && review.Response != nil {
		content = append(content, review.Response.Patch...)
	}
	return fmt.Sprintf("%s close=%v %s", response.Status, response.Close, content)
}

func (s *server) readiness() string {
	return s.call(http.MethodGet, "http://"+s.HealthAddress+"/readyz", nil)
}

func (s *server) metrics() string {
	return s.call(http.MethodGet, "http://"+s.MetricsAddress+"/metrics", nil)
}

// review sends a request with the given fields.
func (s *server) review(path, fields string) string {
	return s.call(http.MethodPost, "https://"+s.Address+path, []byte(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1",`+fields+`}}`))
}

func (s *server) admitPod(operation string, pod []byte) string {
	return s.review("/mutate-pods", fmt.Sprintf(`"kind":{"kind":"Pod"},"namespace":"lab","operation":%q,"object":%s`, operation, pod))
}

func (s *server) admit(operation, annotations string) string {
	return s.admitPod(operation, pod(s.T, annotations, plain))
}

func TestTheServerAnswersAndThenDrains(t *testing.T) {
	s := startServer(t, "")
	expect.Eventually(t, "200 OK", s.readiness)
	expect.Contains(t, s.admit("CREATE", "role=login"), "close=false", `"allowed":true`, `"warnings":["no container mounts`, `"init-slurm"`)
	expect.Contains(t, s.admit("CREATE", "role=chef; cuda=x"), `"allowed":false`, `"code":403`, "rest. slurm.cuda")
	expect.Contains(t, s.admit("UPDATE", "role=chef"), `"allowed":true`)

	s.stop()
	expect.Contains(t, s.readiness(), "503", "draining")
	expect.Contains(t, s.admit("CREATE", "role=login"), "close=true", `"init-slurm"`)
}

func TestTheServerStopsOnceItHasDrained(t *testing.T) {
	s := newServer(t, "")
	s.DrainTime = 10 * time.Millisecond
	expect.Eventually(t, "200 OK", s.start().readiness)
	s.stop()
	expect.Eventually(t, "ended: <nil>", s.log.String)
	expect.Contains(t, s.readiness(), "connection refused")
}

func TestAPodThatTakesFactsIsDeniedWhereTheRelayDoesNotWork(t *testing.T) {
	for relayed, want := range map[string]string{"lab": `"allowed":true`, "shop": "the relay does not serve this namespace; add it to --relay-namespaces"} {
		t.Run(relayed, func(t *testing.T) {
			s := newServer(t, "")
			s.RelayNamespaces = []string{relayed}
			expect.Eventually(t, "200 OK", s.start().readiness)
			expect.Contains(t, s.admit("CREATE", "role=worker; node-facts=true"), want)
			expect.Contains(t, s.admit("CREATE", "role=worker"), `"allowed":true`)
		})
	}
}

func TestABrokenReloadKeepsTheLastGoodConfig(t *testing.T) {
	s := startServer(t, "image: gate:1")
	admit := func() string { return s.admit("CREATE", "role=login") }
	expect.Eventually(t, "gate:1", admit)

	expect.WriteFile(t, s.ConfigPath, "image: gate:2\n"+withTemplate("{{ end }}"))
	expect.Eventually(t, "keeping the last good configuration", s.log.String)
	expect.Contains(t, s.log.String(), "templates.t")
	expect.Contains(t, admit(), "gate:1")
	expect.Contains(t, s.metrics(), "slurmgate_config_last_reload_successful 0", `slurmgate_config_reloads_total{result="failure"} 1`)

	expect.WriteFile(t, s.ConfigPath, "image: gate:3")
	expect.Eventually(t, "gate:3", admit)
	expect.Eventually(t, "slurmgate_config_last_reload_successful 1", s.metrics)
}

func TestABrokenConfigStopsStartUp(t *testing.T) {
	expect.Eventually(t, "config.yaml: templates.t", startServer(t, withTemplate("{{ end }}")).log.String)
}

func TestAModelInTheTableBesideTheConfigCanBeAskedFor(t *testing.T) {
	s := startServer(t, "")
	admit := func() string { return s.admit("CREATE", "role=login; gpu=NVIDIA R100") }
	expect.Eventually(t, "is not a known GPU model", admit)
	expect.WriteFile(t, s.CertDir+"/gpus.txt", "r100 288")
	expect.Eventually(t, "gpus.txt: line 1", s.log.String)
	expect.WriteFile(t, s.CertDir+"/gpus.txt", "r100 288 rubin - 10de:7ffe")
	expect.Eventually(t, `"slurmgate.io/gpu.model":"r100"`, admit)
}

func TestAdmissionsAreCountedAndNoEnvironmentIsLogged(t *testing.T) {
	s := startServer(t, "")
	expect.Eventually(t, "200 OK", s.readiness)
	for _, annotations := range []string{"role=slurmd", "role=worker", "role=worker; cuda=x", "role=chef"} {
		s.admit("CREATE", annotations)
	}
	s.admitPod("CREATE", pod(t, "role=login", "os: {name: windows}\n"+plain))
	const secret = "containers: [{name: main, env: [{name: SLURM_CONF, value: '/hunter 2/slurm.conf'}], volumeMounts: [{name: v, mountPath: '/hunter 2'}]}]"
	expect.Contains(t, s.admitPod("CREATE", pod(t, "role=rest", secret)), `"allowed":false`, "hunter")
	s.admitPod("CREATE", pod(t, "role=rest", "containers: [{env: [{name: A, value: [hunter]}]}]"))

	expect.Eventually(t, "slurmgate_admission_duration_seconds_count 7", s.metrics)
	expect.Contains(t, s.metrics(), `{outcome="injected",role="worker"} 2`, `{outcome="denied",role="worker"} 1`, `{outcome="denied",role="unknown"} 2`,
		`{outcome="skipped",role="login"} 1`, `{outcome="injected",role="rest"} 0`, "slurmgate_certificate_expiry_timestamp_seconds 1.")
	expect.Contains(t, s.log.String(), `msg="denied a Pod" namespace=lab`)
	expect.Equal(t, "the log has the environment", strings.Contains(s.log.String(), "hunter"), false)
}

func TestWithoutACertificateItIsNotReadyAndSaysSo(t *testing.T) {
	s := newServer(t, "")
	certificate := s.CertDir + "/tls.crt"
	expect.NoError(t, os.Rename(certificate, certificate+".away"))
	expect.Eventually(t, "503 Service Unavailable close=false there is no serving certificate", s.start().readiness)
	expect.Contains(t, s.log.String(), "there is no serving certificate")
	expect.Contains(t, s.metrics(), "slurmgate_certificate_expiry_timestamp_seconds 0")
	expect.NoError(t, os.Rename(certificate+".away", certificate))
	expect.Eventually(t, "200 OK", s.readiness)
	expect.Contains(t, s.admit("CREATE", "role=login"), "init-slurm")
}

func TestSettingsAreLimitedToTheirNamespaces(t *testing.T) {
	const config = `
namespaces: [lab, shop]
roles: {worker: {tolerations: [{key: gpu, operator: Exists}], tolerationNamespaces: [lab]}}
templates: {t: {namespaces: [lab]}}`
	in := func(namespace, annotations string) []byte {
		return bytes.Replace(pod(t, worker+annotations, plain), []byte(`{"annotations"`), []byte(`{"namespace":"`+namespace+`","annotations"`), 1)
	}
	expect.Equal(t, "tolerations in lab", len(inject(t, in("lab", "; template=t"), config).Spec.Tolerations), 1)
	shop := inject(t, in("shop", ""), config)
	expect.Equal(t, "in shop", fmt.Sprint(shop.initNames(), " ", len(shop.Spec.Tolerations)), "init-slurm 0")
	expect.Contains(t, denial(t, in("shop", "; template=t"), config), "the template t is not for the namespace shop")
	other := inject(t, in("", ""), config)
	expect.Equal(t, "the result", other.initNames()+other.warnings, "slurm.role is ignored: slurmgate's configuration does not list the namespace default")

	// The request's namespace counts, and not one that the Pod claims.
	s := startServer(t, "namespaces: [shop]")
	expect.Eventually(t, "does not list the namespace lab", func() string { return s.admitPod("CREATE", in("shop", "")) })
	for _, bad := range []string{"namespaces: [Lab]", "templates: {t: {namespaces: ['*']}}", "roles: {worker: {tolerationNamespaces: ['a,b']}}"} {
		_, err := webhook.ParseConfig([]byte(bad))
		expect.ErrorContains(t, err, "cannot be a namespace's name")
	}
}

func TestAWorkloadIsCheckedWhenItsTemplateChanges(t *testing.T) {
	s := startServer(t, "")
	expect.Eventually(t, "200 OK", s.readiness)
	workload := func(kind, annotations, spec string, replicas int) string {
		return fmt.Sprintf(`{"apiVersion":"apps/v1","kind":%q,"spec":{"replicas":%d,"template":%s}}`, kind, replicas, pod(t, worker+annotations, spec))
	}
	bad, good := workload("Deployment", "; cuda=x", slurmd(""), 1), workload("Deployment", "", slurmd(""), 1)
	onDelete := strings.Replace(workload("StatefulSet", "; max-unavailable=2", slurmd(""), 1), `"replicas"`, `"updateStrategy":{"type":"OnDelete"},"replicas"`, 1)
	const selected = "nodeSelector: {slurmgate.io/detected: 'true'}\n"
	const affine = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: slurmgate.io/gpu.model, operator: In, values: [t4, l4]}]}]}}}\n"
	const gpu = "containers: [{name: main, command: [slurmd], resources: {limits: {nvidia.com/gpu: 1}}}]"
	const silent = `"allowed":true,"status":{"metadata":{},"code":200}}`
	for name, c := range map[string]struct{ old, now, want string }{
		"a bad one":                  {"null", bad, `slurm.cuda: \"x\" is not a version`},
		"one that turns bad":         {good, bad, `"allowed":false`},
		"scaling a bad one":          {bad, workload("Deployment", "; cuda=x", slurmd(""), 0), silent},
		"a good one":                 {bad, good, silent},
		"no workload":                {"null", `{"kind":"Pod","spec":1,"apiVersion":"other/v1"}`, silent},
		"a DaemonSet":                {"null", workload("DaemonSet", "; gpu=t4,l4", selected+gpu, 1), "those that lack slurmgate.io/gpu.model in (l4,t4); put that"},
		"a corrected DaemonSet":      {"null", workload("DaemonSet", "; gpu=t4,l4", selected+affine+gpu, 1), silent},
		"a budget for a Deployment":  {"null", workload("Deployment", "; max-unavailable=2", slurmd(""), 1), "slurm.max-unavailable has no effect"},
		"a budget for OnDelete":      {"null", onDelete, silent},
		"a change to RollingUpdate":  {onDelete, strings.Replace(onDelete, "OnDelete", "RollingUpdate", 1), "set spec.updateStrategy.type to OnDelete"},
		"a worker without a command": {"null", workload("StatefulSet", "", plain, 1), "give it a command"},
	} {
		t.Log(name)
		expect.Contains(t, s.review("/validate-workloads", `"object":`+c.now+`,"oldObject":`+c.old), c.want)
	}
}
