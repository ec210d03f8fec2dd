package webhook_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gomodules.xyz/jsonpatch/v2"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/webhook"
)

// removePodVariables takes out the one addition since: the node's two containers are told their Pod, to tell whose a record is.
func removePodVariables(t *testing.T, patch []jsonpatch.Operation) {
	var added []any
	expect.NoError(t, json.Unmarshal(toJSON(t, podVariables), &added))
	for _, operation := range patch {
		container, _ := operation.Value.(map[string]any)
		if name := container["name"]; name != "slurm-clear-node" && name != "slurm-keep-node" {
			continue
		}
		env, _ := container["env"].([]any)
		own := max(0, len(env)-len(added))
		if diff := cmp.Diff(added, env[own:]); diff != "" {
			t.Errorf("the last variables of %s (-want +got):\n%s", container["name"], diff)
		}
		container["env"] = env[:own]
		if own == 0 {
			delete(container, "env")
		}
	}
}

// The file holds what release d63aed7 did to the example's Pods and to those of
// its tests. It is a record of that release, so it has no -update.
func TestPodsGetThePatchesOfTheRelease(t *testing.T) {
	for i, line := range strings.Split(strings.TrimSpace(expect.ReadFile(t, "testdata/patches-d63aed7.jsonl")), "\n") {
		t.Run(fmt.Sprint("line ", i+1), func(t *testing.T) {
			var released struct {
				Config string
				Pod    json.RawMessage
				Denied bool
				Patch  []jsonpatch.Operation
			}
			expect.NoError(t, json.Unmarshal([]byte(line), &released))
			result, err := webhook.Inject(released.Pod, configOf(t, released.Config))
			if denied := err != nil; denied != released.Denied {
				t.Fatalf("got the error %v, but the release's denied was %v, for %s", err, released.Denied, released.Pod)
			}
			encoded, err := json.Marshal(result.Patch)
			expect.NoError(t, err)
			var got []jsonpatch.Operation
			expect.NoError(t, json.Unmarshal(encoded, &got))
			removePodVariables(t, got)
			if diff := cmp.Diff(released.Patch, got); diff != "" {
				t.Errorf("for %s (-release +now):\n%s", released.Pod, diff)
			}
		})
	}
}
