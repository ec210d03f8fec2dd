package webhook_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/webhook"
)

// keeps reports whether after has everything that before has, in the same order.
func keeps(before, after any) bool {
	switch before := before.(type) {
	case nil:
		return true
	case map[string]any:
		after, _ := after.(map[string]any)
		for key, value := range before {
			if !keeps(value, after[key]) {
				return false
			}
		}
		return after != nil
	case []any:
		rest, isList := after.([]any)
		for _, item := range before {
			i := slices.IndexFunc(rest, func(candidate any) bool { return keeps(item, candidate) })
			if i < 0 {
				return false
			}
			rest = rest[i+1:]
		}
		return isList
	}
	return before == after
}

// checkInjection returns an error unless the Pod is denied, or gets a patch
// that applies, only adds, and leaves nothing for a second time.
func checkInjection(original []byte, config *webhook.Config) (patched bool, err error) {
	result, err := webhook.Inject(original, config)
	if err != nil && len(result.Patch) > 0 {
		return false, fmt.Errorf("a denial came with a patch: %w", err)
	}
	if len(result.Patch) == 0 {
		return false, nil
	}
	changed, err := apply(original, result)
	if err != nil {
		return true, err
	}
	var before, after any
	if json.Unmarshal(original, &before) != nil || json.Unmarshal(changed, &after) != nil || !keeps(before, after) {
		return true, fmt.Errorf("something was lost in %s", changed)
	}
	if again, err := webhook.Inject(changed, config); err != nil || len(again.Patch) > 0 {
		return true, fmt.Errorf("the second time gave %v and %w", again.Patch, err)
	}
	return true, nil
}

const propertyConfig = "imagePullSecrets: [{name: gate}]\nroles: {worker: {tolerations: [{operator: Exists}]}}"

func TestInjectingIsIdempotentAndOnlyAdds(t *testing.T) {
	config, patched := configOf(t, propertyConfig), 0
	rapid.Check(t, func(r *rapid.T) {
		// field leaves a key out, or gives it null or one of values.
		field := func(key string, values ...string) string {
			if value := rapid.SampledFrom(append(values, "", "null")).Draw(r, key); value != "" {
				return key + ": " + value + ", "
			}
			return ""
		}
		container := func(names ...string) string {
			return "{" + field("volumeMounts", "[]", "[{name: a, mountPath: /etc/slurm}]", "[{name: b, mountPath: /etc/slurm/k, subPath: k}]") +
				field("env", "[]", "[{name: SLURMGATE_GRES, novelty: 1}]") + field("args", "[--conf-server, ctl]", "[slurmd, -f, /etc/slurm/k]") + field("resources", "{limits: {cpu: 1}}") +
				field("lifecycle", "{}", "{postStart: {novelty: 1}}") + field("livenessProbe", "{novelty: 1}") +
				field(rapid.SampledFrom([]string{"startupProbe", "readinessProbe"}).Draw(r, "probe"), "{novelty: 1}") + field("novelty", "[1, {a: 2}]") + "name: " + rapid.SampledFrom(names).Draw(r, "name") + "}"
		}
		nodeAffinity := field("requiredDuringSchedulingIgnoredDuringExecution",
			"{nodeSelectorTerms: [{}, {matchFields: [{key: a}], matchExpressions: []}, {matchExpressions: [{key: z, operator: Exists}]}]}") +
			field("preferredDuringSchedulingIgnoredDuringExecution", "[]", "[{weight: 1}]")
		text := "{metadata: {" + field("labels", "{}", "{a: b}") + "annotations: {" +
			field("slurm.config", "c", "none") + field("slurm.controller", "ctl") + field("slurm.gpu", "h100", "'t4,l4'") +
			field("slurm.after", "x", "'y,z'") + field("slurm.cuda", "'12'") + field("slurm.prefer", "gpu", "cuda") +
			field("slurm.munge-secret", "k") + field("slurm.node-facts", "'true'") + field("slurm.manage-node", "'true'", "'false'") +
			field("slurm.drain-timeout", "1h", "'0'") + field("slurm.manage-workers", "'true'") + field("slurm.max-unavailable", "25%") +
			rapid.SampledFrom([]string{"", "slurm.commands-image: a, slurm.commands-dir: /opt/a, "}).Draw(r, "commands") +
			"slurm.role: " + rapid.SampledFrom([]string{"worker", "controller", "accounting"}).Draw(r, "role") + "}}, spec: {" +
			field("initContainers", "[]", "["+container("istio-init", "x")+", "+container("y")+"]") +
			field("volumes", "[]", "[{name: a, configMap: {name: c, novelty: 1}}, {name: b, emptyDir: {}}]") +
			field("nodeSelector", "{}", "{a/b: c}") + field("affinity", "{}", "{nodeAffinity: null}", "{nodeAffinity: {"+nodeAffinity+"}}") +
			field("tolerations", "[]", "[{key: a}]") + field("imagePullSecrets", "[]", "[{name: own}]") +
			"containers: [" + container("main") + ", " + container("side", "istio-proxy") + "]}}"
		was, err := checkInjection(toJSON(t, text), config)
		if err != nil {
			r.Fatalf("%v\nfor %s", err, text)
		}
		if was {
			patched++
		}
	})
	if patched < 50 {
		t.Errorf("only %d of the Pods were injected", patched)
	}
}

func FuzzAnnotations(f *testing.F) {
	config := configOf(f, propertyConfig)
	f.Add("gpu=h100,t4; cuda=12.4; partition=a/b; prefer=gpu")
	f.Add("controller=[::1]:1,b; wait-for=c:1; timeout=5; commands-image=a; commands-dir=/opt/a")
	f.Add("drain-timeout=7d; manage-node=true; manage-workers=true; max-unavailable=25%")
	f.Fuzz(func(t *testing.T, annotations string) {
		_, err := checkInjection(pod(t, "role=worker; "+strings.ToValidUTF8(annotations, "?"), plain), config)
		expect.NoError(t, err)
	})
}
