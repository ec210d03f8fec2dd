package gate

import (
	"encoding/json"
	"io"
	"net/url"
	"slices"
	"testing"
	"time"

	applypatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"pgregory.net/rapid"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/webhook"
)

func admit(t *testing.T, config *webhook.Config, pod corev1.Pod) (after corev1.Pod) {
	t.Helper()
	original, err := json.Marshal(pod)
	expect.NoError(t, err)
	result, err := webhook.Inject(original, config)
	expect.NoError(t, err)
	encoded, err := json.Marshal(result.Patch)
	expect.NoError(t, err)
	patch, err := applypatch.DecodePatch(encoded)
	expect.NoError(t, err)
	patched, err := patch.Apply(original)
	expect.NoError(t, err)
	expect.NoError(t, json.Unmarshal(patched, &after))
	return after
}

// awkwardText is what a user may write, and a parser may take for more than text.
var awkwardText = rapid.OneOf(rapid.SampledFrom([]string{"", "--", "-h", "--attached", "--grace=1h", "$(A)", "a b", "a: b", "/100%", "/a?b=%zz#c", "//host/a", "[::1]", "a@b"}), rapid.String())

var anyHook = rapid.Custom(func(r *rapid.T) *corev1.LifecycleHandler {
	return rapid.SampledFrom([]*corev1.LifecycleHandler{
		nil,
		{Exec: &corev1.ExecAction{Command: rapid.SliceOfN(awkwardText, 1, 3).Draw(r, "command")}},
		{Sleep: &corev1.SleepAction{Seconds: rapid.Int64().Draw(r, "seconds")}},
		{HTTPGet: &corev1.HTTPGetAction{
			Host: rapid.OneOf(rapid.Just(""), awkwardText).Draw(r, "host"), Port: intstr.FromInt32(80), Path: awkwardText.Draw(r, "path"),
			HTTPHeaders: []corev1.HTTPHeader{{Name: "A", Value: awkwardText.Draw(r, "header")}},
		}},
	}).Draw(r, "kind")
})

func TestTheGateTakesEveryInjectedCommandLineAndAUsersTextStaysText(t *testing.T) {
	config, err := webhook.ParseConfig(nil)
	expect.NoError(t, err)
	seen := map[string]bool{}
	rapid.Check(t, func(r *rapid.T) {
		container := func(name string) corev1.Container {
			return corev1.Container{
				Name: name, Command: rapid.SliceOfN(awkwardText, 0, 2).Draw(r, "command"),
				Lifecycle: &corev1.Lifecycle{PostStart: anyHook.Draw(r, "postStart"), PreStop: anyHook.Draw(r, "preStop")},
			}
		}
		var pod corev1.Pod
		drain := rapid.SampledFrom([]string{"", "0", "1.5s"}).Draw(r, "drain")
		managed := rapid.SampledFrom([]string{"", "false"}).Draw(r, "manage")
		pod.Annotations = map[string]string{"slurm.role": rapid.SampledFrom([]string{"worker", "login"}).Draw(r, "role"), "slurm.container": "main", "slurm.timeout": "90", "slurm.drain-timeout": drain, "slurm.manage-node": managed}
		pod.Spec.Containers, pod.Spec.TerminationGracePeriodSeconds = []corev1.Container{container("main"), container("other")}, new(int64(45))
		after := admit(t, config, pod)
		if _, err := parseOptions(after.Spec.InitContainers[0].Args[1:], io.Discard); err != nil {
			r.Fatal(err)
		}

		expectEqual := func(line []string, want, got any) {
			if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
				r.Fatalf("%q (-want +got):\n%s", line, diff)
			}
		}
		// parse returns nil for a line that is the container's own.
		parse := func(line, own []string, wrapped bool) *nodeOptions {
			if slices.Equal(line, own) {
				return nil
			}
			command := line[1]
			o, err := parseNodeOptions(command, line[2:], io.Discard)
			if err != nil || nodeCommands[command] == nil {
				r.Fatalf("%q is refused: %v", line, err)
			}
			seen[command] = true
			expectEqual(line, own, o.Command)
			if command != api.CheckCommand {
				expectEqual(line, []any{45 * time.Second, !wrapped}, []any{o.Grace, o.Attached})
			}
			if slices.Contains([]string{api.AgentCommand, api.AttachCommand, api.DrainCommand}, command) {
				timeout := map[string]time.Duration{"": 365 * 24 * time.Hour, "1.5s": 1500 * time.Millisecond}[drain]
				expectEqual(line, []any{timeout, managed == "", 90 * time.Second}, []any{o.DrainTimeout, o.Managed, o.Timeout})
			}
			return &o
		}
		for i, own := range pod.Spec.Containers {
			c := after.Spec.Containers[i]
			wrapped := parse(c.Command, own.Command, true) != nil
			if c.StartupProbe != nil {
				parse(c.StartupProbe.Exec.Command, nil, wrapped)
			}
			for _, pair := range [][2]*corev1.LifecycleHandler{{c.Lifecycle.PostStart, own.Lifecycle.PostStart}, {c.Lifecycle.PreStop, own.Lifecycle.PreStop}} {
				line, ownHook := commandOf(pair[0]), pair[1]
				o := parse(line, commandOf(ownHook), wrapped)
				if o == nil || ownHook == nil || ownHook.HTTPGet == nil || ownHook.HTTPGet.Host != "" {
					continue
				}
				// No path can send the request elsewhere.
				expectEqual(line, url.URL{Scheme: "http", Host: ":80"}, url.URL{Scheme: o.Hook.url.Scheme, Host: o.Hook.url.Host})
				expectEqual(line, []string{ownHook.HTTPGet.HTTPHeaders[0].Value}, o.Hook.headers["A"])
			}
		}
	})
	for command := range nodeCommands {
		expect.Equal(t, command+" was injected", seen[command], command != killCommand && command != api.IsolationCommand)
	}
}

func commandOf(hook *corev1.LifecycleHandler) []string {
	if hook == nil || hook.Exec == nil {
		return nil
	}
	return hook.Exec.Command
}
