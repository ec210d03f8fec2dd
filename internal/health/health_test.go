package health

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/test/expect"
)

var now = time.Date(2030, 1, 31, 8, 0, 0, 0, time.UTC)

// read returns the health of the first Node, as the controller's cache would give it.
func read(t *testing.T, signals string, manifests ...string) lifecycle.Health {
	t.Helper()
	table, err := Parse(signals)
	expect.NoError(t, err)
	nodes := make([]corev1.Node, len(manifests))
	for i, manifest := range manifests {
		expect.NoError(t, yaml.UnmarshalStrict([]byte("{"+manifest+"}"), &nodes[i]))
		nodes[i].Name = fmt.Sprint(i)
		table.Trim(&nodes[i])
	}
	return table.Read(nodes, now)["0"]
}

func describe(h lifecycle.Health) string {
	var parts []string
	for _, fault := range h.Faults {
		parts = append(parts, map[bool]string{true: "gpu "}[fault.OfGPUs]+fault.Signal.Name())
	}
	for _, name := range h.Unknown {
		parts = append(parts, "unknown "+name)
	}
	if h.Ending != "" {
		parts = append(parts, "ending "+h.Ending.Name())
	}
	if h.Notice != "" {
		parts = append(parts, string(h.Notice))
	}
	return strings.Join(parts, ", ")
}

func has(kind, status, message string) string {
	return fmt.Sprintf("status: {conditions: [{type: %s, status: %q, message: %q}]}", kind, status, message)
}

func annotated(key, value string) string {
	return fmt.Sprintf("metadata: {annotations: {slurmgate.io/%s: %q}}", key, value)
}

func TestSignals(t *testing.T) {
	const at = "maintenance starts at 2030-02-01T08:00:00Z"
	for node, want := range map[string]string{
		has("KernelDeadlock", "True", ""):            "KernelDeadlock",
		has("KernelDeadlock", "False", ""):           "",
		has("KernelDeadlock", "Unknown", ""):         "unknown KernelDeadlock",
		has("KernelReady", "True", ""):               "",
		has("KernelReady", "False", ""):              "KernelReady",
		has("AcceleratedHardwareReady", "False", ""): "gpu AcceleratedHardwareReady",
		has("GpuNvlinkWatch", "True", ""):            "gpu GpuNvlinkWatch",
		has("Ready", "True", ""):                     "",
		has("Ready", "Unknown", ""):                  "Ready",
		has("SomethingElse", "True", ""):             "",
		has("DCGMError", "True", ""):                 "",

		"spec: {taints: [{key: amd-gpu-unhealthy, value: a}]}":                      "gpu amd-gpu-unhealthy",
		"metadata: {labels: {metricsexporter.amd.com.gpu.3.state: unhealthy}}":      "gpu metricsexporter.amd.com.gpu.3.state",
		"metadata: {labels: {metricsexporter.amd.com.gpu.3.state: healthy}}":        "",
		"spec: {taints: [{key: aws-node-termination-handler/spot-itn, value: id}]}": "ending aws-node-termination-handler/spot-itn",

		"metadata: {labels: {cloud.google.com/scheduled-maintenance-time: '1896163200'}}":                      "cloud.google.com/scheduled-maintenance-time: " + at,
		has(azureEvent, "True", "Reboot Scheduled: Fri, 1 Feb 2030 08:00:00 GMT. DurationInSeconds: -1."):      "VMEventScheduled: " + at,
		has(azureEvent, "True", "Preempt Scheduled: Fri, 01 Feb 2030 08:00:00 GMT. For more information, see"): "ending VMEventScheduled, VMEventScheduled: " + at,
		has(azureEvent, "True", "Redeploy Started: . For more information"):                                    "ending VMEventScheduled",
		has(azureEvent, "True", "Freeze Scheduled: Fri, 01 Feb 2030 08:00:00 GMT."):                            "",
		annotated("maintenance", " 2030-02-01t09:00+01:00\r\n"):                                                "slurmgate.io/maintenance: " + at,
		annotated("maintenance", "20300201"):                                                                   `slurmgate.io/maintenance: "20300201" is not a time; write it like 2030-01-31T08:00:00Z`,

		annotated("ignore-health", "True") + "," + has("DiskPressure", "True", ""):                                    "",
		annotated("ignore-health", "false") + "," + has("DiskPressure", "True", ""):                                   "DiskPressure",
		annotated("ignore-health", "PIDPressure, diskpressure") + "," + has("DiskPressure", "True", ""):               "",
		annotated("ignore-health", "PIDPressure") + "," + has("DiskPressure", "True", ""):                             "DiskPressure",
		annotated("ignore-health", "true") + ", spec: {taints: [{key: cloud.google.com/impending-node-termination}]}": "",
	} {
		expect.Equal(t, node, describe(read(t, "", node)), want)
	}
}

func TestAdminsAddAndRemoveRows(t *testing.T) {
	const signals = " FanFailure,GPU: LinkReady = false\r\n-GpuThermalWatch, ending:taint:example.com/*, label:rack=Flooded, gpu:DiskPressure,"
	for node, want := range map[string]string{
		has("FanFailure", "True", ""):               "FanFailure",
		has("LinkReady", "False", ""):               "gpu LinkReady",
		has("GpuThermalWatch", "True", ""):          "",
		has("GpuMemWatch", "True", ""):              "gpu GpuMemWatch",
		has("DiskPressure", "True", ""):             "gpu DiskPressure",
		"spec: {taints: [{key: example.com/gone}]}": "ending example.com/gone",
		"metadata: {labels: {rack: flooded}}":       "rack",
	} {
		expect.Equal(t, node, describe(read(t, signals, node)), want)
	}
	for text, want := range map[string]string{"Fan Failure": "is not a signal", "$(HOME)": "is not a signal", "gpus:A": "is not a signal", "rack=flooded": "write label:NAME=VALUE"} {
		_, err := Parse(text)
		expect.ErrorContains(t, err, want)
	}
}

func TestKarpentersRepair(t *testing.T) {
	const pool = "metadata: {labels: {karpenter.sh/nodepool: a}},"
	bad := func(kind string, age time.Duration) string {
		return fmt.Sprintf("status: {conditions: [{type: %s, status: 'False', lastTransitionTime: %q}]}", kind, now.Add(-age).Format(time.RFC3339))
	}
	gpu := bad("AcceleratedHardwareReady", -time.Second)
	for name, c := range map[string]struct {
		nodes []string
		ends  bool
	}{
		"a GPU, at once":          {[]string{pool + gpu, pool}, true},
		"the kernel, not at once": {[]string{pool + bad("KernelReady", 19*time.Minute), pool}, false},
		"the kernel, later":       {[]string{pool + bad("KernelReady", 20*time.Minute), pool}, true},
		"too many for Karpenter":  {[]string{pool + gpu, pool + gpu, pool, pool, pool}, false},
		"a fifth, rounded up":     {[]string{pool + gpu, pool + gpu, pool, pool, pool, pool}, true},
		"not Karpenter's":         {[]string{gpu, ""}, false},
	} {
		expect.Equal(t, name, read(t, "", c.nodes...).Ending != "", c.ends)
	}
}

func TestAMonitorsTextBecomesOneShortLine(t *testing.T) {
	expect.Equal(t, "the signal", read(t, "", has("XIDErrors", "True", "a\r\n   Comment=b\x00 \"c\"")).Faults[0].Signal, `XIDErrors: a Comment=b "c"`)
	long := string(lifecycle.NodeUnhealthy) + " : " + string(read(t, "", has("XIDErrors", "True", strings.Repeat("é", 1000))).Faults[0].Signal)
	expect.Equal(t, "it fits Slurm's database", len(long) <= 255 && utf8.ValidString(long), true)
}

func TestAHeartbeatChangesNothingThatIsKept(t *testing.T) {
	table, err := Parse("")
	expect.NoError(t, err)
	node := corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue}, {Type: corev1.NodeDiskPressure, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.NewTime(now)},
	}}}
	table.Trim(&node)
	expect.Equal(t, "the conditions", len(node.Status.Conditions), 1)
	expect.Equal(t, "the heartbeat is dropped", node.Status.Conditions[0].LastHeartbeatTime.IsZero(), true)
}
