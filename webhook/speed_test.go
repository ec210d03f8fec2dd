package webhook

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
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

func defaultHandler(t testing.TB) handler {
	config, err := ParseConfig(nil)
	expect.NoError(t, err)
	return handler{config: func() *Config { return config }, metrics: newMetrics(&certs.Pair{}), log: logr.Discard()}
}

// ours is all that Serve puts behind its listener.
func ours(t testing.TB) http.Handler { return defaultHandler(t).routes() }

// longWay is ours without the short cut, and so is unwrapped as the baselines are.
func longWay(t testing.TB) http.Handler {
	h := defaultHandler(t)
	return h.metrics.timed(reviewing(h.admitPod, h.log).Webhook)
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

func TestTheShortCutAnswersAsControllerRuntimeDoes(t *testing.T) {
	good := string(admit.Review(admit.Pod(admit.Typical)))
	for _, change := range [][2]string{
		{"", ""}, {`"h100"`, `"<h 1>"`}, {`"slurm.gpu":`, `"slurm.gpus":`}, {`"slurm.role":`, `"role":`}, {"CREATE", "UPDATE"},
		{"admission.k8s.io/v1", "admission.k8s.io/v1beta1"}, {`"kind":"AdmissionReview",`, ""}, {`"request":`, `"Request":`},
		{`"uid":"0f`, `"uid":5,"x":"`}, {`"object":{`, `"object":null,"x":{`}, {"WARN", "\xff"}, {good[100:], ""},
	} {
		review := []byte(strings.Replace(good, change[0], change[1], 1))
		expect.Equal(t, change[1], string(bytes.TrimSpace(repeater(ours(t), review)())), string(bytes.TrimSpace(repeater(longWay(t), review)())))
	}
}

func TestATypicalPodTakesFewAllocations(t *testing.T) {
	review := repeater(ours(t), admit.Review(admit.Pod(admit.Typical)))
	// Rendering the template alone would take as many again.
	if allocations := testing.AllocsPerRun(100, func() { review() }); allocations > 350 {
		t.Errorf("got %v, want at most 350", allocations)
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
		for name, h := range map[string]http.Handler{"fixed": admit.Fixed(), "slurmgate": ours(b), "long-way": longWay(b), "defaulter": admit.Defaulter()} {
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
