package admission

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"pgregory.net/rapid"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/webhook/internal/patch"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// list repeats an item, in which # stands for its number.
func list(n int, item string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return strings.Join(items, ",")
}

// review returns the request for a worker. The texts go among its annotations, its container's fields and its spec's.
func review(annotations, container, spec string) []byte {
	const request = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","kind":{"kind":"Pod"},"operation":"CREATE","object":` +
		`{"metadata":{"annotations":{"slurm.role":"worker","slurm.config":"c","slurm.munge-secret":"k"%s}},"spec":{"containers":[{"name":"main","image":"slurm"%s}]%s}}}}`
	more := func(fields string) string { return strings.TrimSuffix(","+fields, ",") }
	return fmt.Appendf(nil, request, more(annotations), more(container), more(spec))
}

func requiring(terms string) string {
	return `"affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[` + terms + `]}}}`
}

// costlyPod is one way to make a Pod grow.
type costlyPod struct {
	// largest is about the last size that is admitted. Twice that is refused, for the limit.
	largest int
	limit   string
	review  func(n int) []byte
}

const entries = "30000 fields and list items"

var costlyPods = map[string]costlyPod{
	"a long value": {3_100_000, "3 MiB", func(n int) []byte {
		return review("", `"args":["`+strings.Repeat("a", n)+`"]`, "")
	}},
	"escaped text": {520_000, "3 MiB", func(n int) []byte {
		return review("", `"args":["`+strings.Repeat(`\u003c`, n)+`"]`, "")
	}},
	"long variables": {9_900, entries, func(n int) []byte {
		return review("", `"env":[`+list(n, `{"name":"V#","value":"`+strings.Repeat("a", 100)+`"}`)+"]", "")
	}},
	"copied variables": {7_000, "over 1 MiB", func(n int) []byte {
		return review(`"slurm.manage-workers":"true"`, `"env":[`+list(n, `{"name":"A_VARIABLE_WITH_A_NAME_AS_LONG_AS_THAT_OF_SOME_REAL_ONES_#`+strings.Repeat("A", 60)+`"}`)+"]", "")
	}},
	"containers": {255, "the limit for a Slurm Pod is 256", func(n int) []byte {
		return review(`"slurm.container":"main"`, "", `"initContainers":[`+list(n, `{"name":"c#"}`)+"]")
	}},
	"containers with hooks": {255, "the limit for a Slurm Pod is 256", func(n int) []byte {
		const sidecar = `{"name":"c#","restartPolicy":"Always","command":["a"],"env":[],"livenessProbe":{},"lifecycle":{"preStop":{"httpGet":{"port":1}}}}`
		return review(`"slurm.container":"main","slurm.drain-timeout":"1h"`, "", `"initContainers":[`+list(n, sidecar)+"]")
	}},
	"headers of a hook": {9_900, entries, func(n int) []byte {
		return review(`"slurm.drain-timeout":"1h"`, `"lifecycle":{"preStop":{"httpGet":{"port":1,"httpHeaders":[`+list(n, `{"name":"H#","value":"a"}`)+"]}}}", "")
	}},
	"empty containers": {14_900, entries, func(n int) []byte {
		return review("", "", `"ephemeralContainers":[`+list(n, `{}`)+"]")
	}},
	"unknown annotations": {29_900, entries, func(n int) []byte { return review(list(n, `"slurm.munge-secret#":""`), "", "") }},
	"a long list of GPUs": {800, "the limit is 4096", func(n int) []byte { return review(`"slurm.gpu":"`+list(n, "h100")+`"`, "", "") }},
	"a node selector": {29_900, entries, func(n int) []byte {
		return review(`"slurm.storage":"nvme,ssd,hdd,nfs,lustre,gpfs,beegfs,ceph,weka"`, "", `"nodeSelector":{`+list(n, `"k#":"v"`)+"}")
	}},
	"values on our label": {1000, "over 1000 values", func(n int) []byte {
		return review(`"slurm.min-gpus":"2"`, "", requiring(`{"matchExpressions":[{"key":"slurmgate.io/gpu.count","operator":"NotIn","values":[`+list(n, `"#"`)+"]}]}"))
	}},
	"values on another": {29_900, entries, func(n int) []byte {
		return review(`"slurm.min-gpus":"2"`, "", requiring(`{"matchExpressions":[{"key":"host","operator":"NotIn","values":[`+list(n, `"#"`)+"]}]}"))
	}},
	"affinity terms": {1900, "over 1 MiB", func(n int) []byte {
		return review(`"slurm.gpu":"h100,h200,a100,l4,l40s,t4,v100,b200","slurm.cuda":"12"`, "", requiring(list(n, `{"matchExpressions":[{"key":"a","operator":"Exists"}]}`)))
	}},
	"mounts beside slurm.conf": {256, "the limit is 256", func(n int) []byte {
		return review("", `"volumeMounts":[`+list(n, `{"name":"v#","mountPath":"/etc/slurm/#"}`)+"]", "")
	}},
	"long paths beside slurm.conf": {30, "over 32 KiB", func(n int) []byte {
		return review("", `"volumeMounts":[`+list(n, `{"name":"v#","mountPath":"/etc/slurm/#`+strings.Repeat("a", 900)+`"}`)+"]", "")
	}},
	"mounts and volumes": {5_900, entries, func(n int) []byte {
		return review("", "", `"initContainers":[{"name":"i","volumeMounts":[`+list(n, `{"name":"v#","mountPath":"/#"}`)+`]}],"volumes":[`+list(n, `{"name":"v#"}`)+"]")
	}},
	"volumes with our names": {14_900, entries, func(n int) []byte {
		return review("", "", `"volumes":[{"name":"slurmgate-config"},`+list(n, `{"name":"slurmgate-config-#"}`)+"]")
	}},
	"scripts": {50, "3 MiB", func(n int) []byte {
		return review("", "", `"initContainers":[`+list(n, `{"name":"c#","command":["sh","-c","slurmd -f`+strings.Repeat(" $a", 20_000)+`"]}`)+"]")
	}},
	"scripts of many commands": {50, "3 MiB", func(n int) []byte {
		return review("", "", `"initContainers":[`+list(n, `{"name":"c#","command":["sh","-c","`+strings.Repeat("slurmd -f $a;ab;cd;e", 3000)+`"]}`)+"]")
	}},
	"limits": {29_900, entries, func(n int) []byte {
		return review(`"slurm.gpu":"true"`, `"resources":{"limits":{`+list(n, `"nvidia.com/mig-#":"1"`)+"}}", "")
	}},
	"a long quantity": {40, "the limit for a quantity", func(n int) []byte {
		return review("", `"resources":{"limits":{"cpu":"`+strings.Repeat("7", n)+`"}}`, "")
	}},
	"an exponent": {99, "the limit for a quantity", func(n int) []byte {
		return review("", fmt.Sprintf(`"resources":{"requests":{"cpu":"1e%d"}}`, n), "")
	}},
}

// answer returns the response to a request, and the bytes that were allocated for it.
func answer(t testing.TB, request []byte) (response *admissionv1.AdmissionResponse, allocated uint64) {
	t.Helper()
	send := repeater(ours(t), request)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	reply := send()
	runtime.ReadMemStats(&after)
	var review admissionv1.AdmissionReview
	expect.NoError(t, json.Unmarshal(reply, &review))
	return review.Response, after.TotalAlloc - before.TotalAlloc
}

func TestAPodIsAdmittedUpToALimitThatItsDenialNames(t *testing.T) {
	for name, c := range costlyPods {
		t.Run(name, func(t *testing.T) {
			within, allocated := answer(t, c.review(c.largest))
			if allocated > 50<<20 {
				t.Errorf("admission allocated %d MiB", allocated>>20)
			}
			expect.Equal(t, "the denial at the limit", within.Result.Message, "")
			if size := len(within.Patch); size == 0 || size > patch.MaxBytes {
				t.Errorf("the patch has %d bytes", size)
			}
			past, _ := answer(t, c.review(2*c.largest))
			expect.Contains(t, past.Result.Message, c.limit)
		})
	}
}

func TestCostGrowsLinearlyWithAPod(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		c := costlyPods[rapid.SampledFrom(slices.Sorted(maps.Keys(costlyPods))).Draw(r, "kind")]
		n := rapid.IntRange(1, max(1, min(c.largest/8, 1000))).Draw(r, "n")
		_, small := answer(t, c.review(n))
		// A list that grows by appending may be just past a step.
		if _, large := answer(t, c.review(8*n)); large > 16*small {
			r.Fatalf("8 times the Pod took %d bytes, against %d", large, small)
		}
	})
}

func TestALongNameGetsAShortAndCheapDenial(t *testing.T) {
	for _, n := range []int{4000, 8000} {
		response, allocated := answer(t, review(`"slurm.container":"`+strings.Repeat("a", n)+`"`, `"name":"`+strings.Repeat("b", n)+`"`, ""))
		if size := len(response.Result.Message); response.Allowed || size > 4096 || allocated > 1<<20 {
			t.Errorf("for %d letters: allowed is %v, with a message of %d bytes, for %d allocated", n, response.Allowed, size, allocated)
		}
	}
}

// BenchmarkCostliestPod has each kind of Pod at its limit, and filled up with text to the 3 MiB that the API server takes.
func BenchmarkCostliestPod(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(costlyPods)) {
		request := costlyPods[name].review(costlyPods[name].largest)
		filling := `"hostname":"` + strings.Repeat("a", podspec.MaxBytes-len(request)) + `","containers":`
		request = bytes.Replace(request, []byte(`"containers":`), []byte(filling), 1)
		b.Run(name, func(b *testing.B) {
			send := repeater(ours(b), request)
			expect.Contains(b, string(send()), `"allowed":true`)
			b.ReportAllocs()
			for b.Loop() {
				send()
			}
		})
	}
}
