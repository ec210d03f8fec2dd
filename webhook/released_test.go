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

// corrected has the lines whose Pods could not start with the release's patch: why, and the file in
// testdata/pods that has the same Pod. TestPodsAsPeopleWriteThem checks what each gets instead.
var corrected = map[int]struct{ file, reason string }{
	211: {"conf-from-another-variable", "it waited for the ConfigMap slurm-conf, and not for the file in SLURM_CONF"},
	213: {"conf-server", "it waited for the ConfigMap slurm-conf, which a configless slurmd does not read"},
	214: {"config-behind-fuse-sidecar", "the gate came before the sidecar that serves its volume"},
	216: {"dash-f", "it waited for the ConfigMap slurm-conf, and not for the file of -f"},
	218: {"key-only-in-etc-slurm", "it waited for a slurm.conf that the volume has no item for"},
	220: {"private-projected-item", "the gate's user could not read slurm.conf"},
	222: {"sidecar-first", "munged ran from the sidecar's image, and slurmd got no facts"},
	224: {"usr-local-etc", "it waited for the ConfigMap slurm-conf, and not for the mounted file"},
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
			if c, ok := corrected[i+1]; ok {
				t.Log("the release was wrong:", c.reason)
				if diff := cmp.Diff(inject(t, podFromFile(t, c.file), "").Pod, inject(t, released.Pod, released.Config).Pod); diff != "" {
					t.Errorf("(-%s +now):\n%s", c.file, diff)
				}
				return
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
