package webhook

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
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/certs"
	"github.com/slurmgate/slurmgate/internal/yamldoc"
	"github.com/slurmgate/slurmgate/test/bench/admit"
	"github.com/slurmgate/slurmgate/test/expect"
)

// ours is all that Serve puts behind its listener.
func ours(t testing.TB) http.Handler {
	config, err := ParseConfig(nil)
	expect.NoError(t, err)
	return handler{config: func() *Config { return config }, metrics: newMetrics(&certs.Pair{}), log: logr.Discard()}.routes()
}

// reviewer returns a function that sends one request over and over, and returns the reply.
func reviewer(h http.Handler, pod *corev1.Pod) func() []byte {
	review, body := admit.Review(pod), &bytes.Reader{}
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
	expect.NoError(t, json.Unmarshal(reviewer(h, pod)(), &review))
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
	review := reviewer(ours(t), admit.Pod(admit.Typical))
	// Rendering the template alone would take as many again.
	if allocations := testing.AllocsPerRun(100, func() { review() }); allocations > 400 {
		t.Errorf("got %v, want at most 400", allocations)
	}
}

func TestPodsAreReadAsTheAPIServerReadsThem(t *testing.T) {
	for _, content := range []string{
		string(admit.JSON(admit.Pod(admit.Typical))),
		`{"metadata":{"labels":{},"annotations":null,"Name":"x"},"spec":{"volumes":[],"containers":[{"env":null,"novelty":1}]}}`,
		`{"metadata":{"name":"` + "\xff" + `"}}`,
		`{"spec":{"priority":1.0}}`, `{"spec":{"containers":{}}}`, `{"spec":{}} x`, `null`, ``,
	} {
		got, err := decodePod([]byte(content))
		want, wantErr := yamldoc.Decode[corev1.PodTemplateSpec]([]byte(content))
		expect.Equal(t, content, cmp.Diff(want, got)+fmt.Sprint(err), fmt.Sprint(wantErr))
	}
}

func BenchmarkAdmit(b *testing.B) {
	for _, size := range admit.Sizes {
		for name, h := range map[string]http.Handler{"fixed": admit.Fixed(), "slurmgate": ours(b), "defaulter": admit.Defaulter()} {
			b.Run(fmt.Sprint(size, "/", name), func(b *testing.B) {
				review := reviewer(h, admit.Pod(size))
				b.ReportAllocs()
				for b.Loop() {
					review()
				}
			})
		}
	}
}
