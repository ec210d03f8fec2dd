package webhook_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestSurvivesMalformedAndOversizedRequests(t *testing.T) {
	s := startServer(t, "")
	expect.Eventually(t, "200 OK", s.readiness)
	const head = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"`
	for _, path := range []string{"/mutate-pods", "/validate-workloads"} {
		for _, body := range []string{"", "junk", "[]", head, head + `,"request":7}`, strings.Repeat("[", 100_000)} {
			expect.Contains(t, s.call(http.MethodPost, "https://"+s.Address+path, []byte(body)), `"allowed":false`, `"code":400`)
		}
		expect.Contains(t, s.call(http.MethodPost, "https://"+s.Address+path, bytes.Repeat([]byte(" "), 7<<20+1)), `"allowed":false`, `"code":413`)
	}
	for _, object := range []string{"7", `{"spec":[]}`, `{"metadata":{"annotations":{"slurm.role":"worker"}}}`} {
		expect.Contains(t, s.admitPod("CREATE", []byte(object)), `"allowed":false`, `"code":403`)
	}
	expect.Contains(t, s.admit("CREATE", "role=login"), "init-slurm")
}

func TestSurvivesSlowRequests(t *testing.T) {
	s := startServer(t, "")
	expect.Eventually(t, "200 OK", s.readiness)
	const head = "POST /mutate-pods HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"
	stalled := map[string]net.Conn{}
	for i := range expect.Soak(1, 300) {
		for name, sent := range map[string]string{"the handshake": "", "the header": head, "the body": head + "Content-Length: 99\r\n\r\n{"} {
			conn, err := net.Dial("tcp", s.Address)
			expect.NoError(t, err)
			defer conn.Close()
			if sent != "" {
				conn = tls.Client(conn, &tls.Config{ServerName: "127.0.0.1", RootCAs: s.client.Transport.(*http.Transport).TLSClientConfig.RootCAs})
				_, err = io.WriteString(conn, sent)
				expect.NoError(t, err)
			}
			stalled[fmt.Sprint(name, " ", i)] = conn
		}
	}
	expect.Contains(t, s.admit("CREATE", "role=login"), "init-slurm")
	for name, conn := range stalled {
		expect.NoError(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
		if reply, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) || bytes.Contains(reply, []byte(`"allowed":true`)) {
			t.Fatalf("a client that stalls in %s is not sent away: %q, %v", name, reply, err)
		}
	}
}

func TestSurvivesManyAdmissionsInFlatMemory(t *testing.T) {
	s := startServer(t, "")
	expect.Eventually(t, "200 OK", s.readiness)
	sent := 0
	// Every Pod is another, so that anything kept by its text would grow.
	heapAfter := func(count int) int64 {
		for range count {
			sent++
			expect.Contains(t, s.admit("CREATE", fmt.Sprintf("role=worker; config=c%d; controller=h%[1]d; partition=p%[1]d; munge-secret=k; x%[1]d=y", sent)), "init-slurm")
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The second empties the pools.
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, after := heapAfter(500), heapAfter(expect.Soak(5_000, 100_000))
	t.Logf("the live heap went from %d to %d KiB over %d admissions", before>>10, after>>10, sent)
	if after-before > 256<<10 {
		t.Error("that is over 256 KiB more")
	}
}
