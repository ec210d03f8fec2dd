package webhook_test

import (
	"bytes"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slurmgate/slurmgate/internal/workload"
	"github.com/slurmgate/slurmgate/test/expect"
)

const sized = "resources: {limits: {cpu: 1, memory: 1Gi}}, "

func elasticPod(t *testing.T, owner, spec string) []byte {
	return bytes.Replace(pod(t, worker+"; elastic=true", spec), []byte(`{"metadata":{`), []byte(`{"metadata":{"ownerReferences":[{"kind":"`+owner+`"}],`), 1)
}

func TestAnElasticWorkerSleepsBehindAGate(t *testing.T) {
	after := inject(t, elasticPod(t, "StatefulSet", "schedulingGates: [{name: own}]\n"+slurmContainer(sized+runSlurmd+"]")), "")
	same(t, after.Spec.SchedulingGates, "[{name: own}, {name: slurmgate.io/asleep}]")
	expect.Equal(t, "the warnings", after.warnings, "")
	expect.Contains(t, inject(t, elasticPod(t, "StatefulSet", slurmContainer("command: [slurmd, -DZ]")), "").warnings, "lacks -b", "limits of CPU and memory")
	expect.Equal(t, "the warnings with -b", inject(t, elasticPod(t, "StatefulSet", slurmContainer(sized+"command: [slurmd, -DZb]")), "").warnings, "")

	expect.Contains(t, denial(t, elasticPod(t, "ReplicaSet", plain), ""), "slurm.elastic needs a StatefulSet")
	expect.Contains(t, denial(t, elasticPod(t, "StatefulSet", "hostNetwork: true\n"+plain), ""), "neither -N nor hostNetwork")
}

func TestAStatefulSetThatWaitsForItsPodsCannotBeElastic(t *testing.T) {
	unfit := func(value, spec string) error {
		object, err := workload.Read(toJSON(t, "{apiVersion: apps/v1, kind: StatefulSet, spec: {"+spec+"template: {metadata: {annotations: {slurm.role: worker, slurm.elastic: '"+value+"'}}}}}"), schema.GroupKind{})
		expect.NoError(t, err)
		return object.Unfit
	}
	expect.ErrorContains(t, unfit("True", ""), "set podManagementPolicy: Parallel and updateStrategy: {type: OnDelete}")
	expect.ErrorContains(t, unfit("true", "podManagementPolicy: Parallel, "), "set updateStrategy")
	expect.NoError(t, unfit("true", "podManagementPolicy: Parallel, updateStrategy: {type: OnDelete}, "))
	expect.NoError(t, unfit("false", ""))
}
