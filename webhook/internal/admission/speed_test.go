package admission

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	applypatch "github.com/evanphx/json-patch/v5"
	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/certs"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/test/bench/admit"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/webhook/internal/config"
)

// ours is all that Serve puts behind its listener.
func ours(t testing.TB) http.Handler {
	defaults, err := config.Parse(nil)
	expect.NoError(t, err)
	metrics := NewMetrics(prometheus.NewRegistry(), certs.Load(t.TempDir(), logr.Discard()))
	return Handler{Config: func() *config.Config { return defaults }, Metrics: metrics, Log: logr.Discard()}.Routes()
}

// repeater returns a function that sends one request over and over, and returns the reply.
func repeater(h http.Handler, review []byte) func() []byte {
	body := bytes.NewReader(review)
	request, reply := httptest.NewRequest(http.MethodPost, mutatePath, body), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/json")
	return func() []byte {
		body.Reset(review)
		reply.Body.Reset()
		h.ServeHTTP(reply, request)
		return reply.Body.Bytes()
	}
}

func admitted(t testing.TB, h http.Handler, pod *corev1.Pod) (after corev1.Pod) {
	t.Helper()
	var review admissionv1.AdmissionReview
	expect.NoError(t, json.Unmarshal(repeater(h, admit.Review(pod))(), &review))
	patch, err := applypatch.DecodePatch(review.Response.Patch)
	expect.NoError(t, err)
	patched, err := patch.Apply(admit.JSON(pod))
	expect.NoError(t, err)
	expect.NoError(t, json.Unmarshal(patched, &after))
	return after
}

func TestTheBaselinesMakeOurChangeToPodsOfTheStatedSizes(t *testing.T) {
	for _, size := range admit.Sizes {
		pod := admit.Pod(size)
		expect.Equal(t, "kilobytes", admit.Size((len(admit.JSON(pod))+500)/1000), size)
		want := admitted(t, ours(t), pod)
		expect.Equal(t, "the fixed patch's difference", cmp.Diff(want, admitted(t, admit.Fixed(), pod)), "")
		expect.Equal(t, "the Defaulter's difference", cmp.Diff(want, admitted(t, admit.Defaulter(), pod)), "")
	}
}

func TestATypicalPodTakesFewAllocations(t *testing.T) {
	pod := admit.Pod(admit.Typical)
	delete(pod.Annotations, annotations.DrainTimeout)
	delete(pod.Annotations, annotations.ManageNode)
	review := repeater(ours(t), admit.Review(pod))
	expect.Equal(t, "it gets the agent", admitted(t, ours(t), pod).Spec.Containers[0].Command[1], api.AgentCommand)
	// Rendering the template alone would take 300 more. The race detector adds 100.
	if allocations := testing.AllocsPerRun(100, func() { review() }); allocations > 780 {
		t.Errorf("got %v, want at most 780", allocations)
	}
}

func BenchmarkAdmit(b *testing.B) {
	for _, size := range admit.Sizes {
		for name, h := range map[string]http.Handler{"fixed": admit.Fixed(), "slurmgate": ours(b), "defaulter": admit.Defaulter()} {
			b.Run(fmt.Sprint(size, "/", name), func(b *testing.B) {
				review := repeater(h, admit.Review(admit.Pod(size)))
				b.ReportAllocs()
				for b.Loop() {
					review()
				}
			})
		}
	}
}
