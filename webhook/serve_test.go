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
	"net"
	"net/http"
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

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	expect.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func startServer(t *testing.T, config string) *server {
	t.Helper()
	dir := t.TempDir()
	s := &server{T: t, ServeOptions: webhook.ServeOptions{
		ConfigPath: dir + "/config.yaml", CertDir: dir, Address: freeAddress(t), HealthAddress: freeAddress(t), DrainTime: time.Hour,
	}}
	s.Log = logr.FromSlogHandler(slog.NewTextHandler(&s.log, nil))
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	expect.NoError(t, err)
	expect.WriteFile(t, dir+"/tls.crt", string(certificate))
	expect.WriteFile(t, dir+"/tls.key", string(key))
	expect.WriteFile(t, s.ConfigPath, config)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	s.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}

	ctx, stop := context.WithCancel(t.Context())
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
	if json.Unmarshal(content, &review) == nil {
		content = append(content, review.Response.Patch...)
	}
	return fmt.Sprintf("%s close=%v %s", response.Status, response.Close, content)
}

func (s *server) readiness() string {
	return s.call(http.MethodGet, "http://"+s.HealthAddress+"/readyz", nil)
}

func (s *server) admit(operation, annotations string) string {
	return s.call(http.MethodPost, "https://"+s.Address+"/mutate-pods", fmt.Appendf(nil,
		`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","kind":{"kind":"Pod"},"operation":%q,"object":%s}}`,
		operation, pod(s.T, annotations, plain)))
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

func TestABrokenReloadKeepsTheLastGoodConfig(t *testing.T) {
	s := startServer(t, "image: gate:1")
	admit := func() string { return s.admit("CREATE", "role=login") }
	expect.Eventually(t, "gate:1", admit)

	expect.WriteFile(t, s.ConfigPath, "image: gate:2\n"+withTemplate("{{ end }}"))
	expect.Eventually(t, "keeping the last good configuration", s.log.String)
	expect.Contains(t, s.log.String(), "templates.t")
	expect.Contains(t, admit(), "gate:1")

	expect.WriteFile(t, s.ConfigPath, "image: gate:3")
	expect.Eventually(t, "gate:3", admit)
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
