package cli_test

import (
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestPoolLabelsInEachAutoscalersForm(t *testing.T) {
	const pool = "pool-labels --gpu nvidia --gpu-count 2 --cuda 12.4 --labels a/b_c=d --taints x/y=z:NoSchedule --for "
	stdout, _ := run(t, 0, pool+"aws", "")
	expect.Equal(t, "AWS", strings.ReplaceAll(stdout, "k8s.io/cluster-autoscaler/node-template/", ""), `label/a/b_c=d
label/slurmgate.io/cuda.code=12040
label/slurmgate.io/cuda.version=12.4
label/slurmgate.io/detected=true
label/slurmgate.io/gpu.count=2
label/slurmgate.io/gpu.present=true
label/slurmgate.io/gpu.vendor=nvidia
label/slurmgate.io/locality=cloud
resources/nvidia.com/gpu=2
taint/x/y=z:NoSchedule
`)
	stdout, _ = run(t, 0, pool+"Azure -o json", "")
	const azure = `"k8s.io_cluster-autoscaler_node-template_`
	expect.Contains(t, stdout, azure+`label_a_b~2c": "d"`, azure+`label_slurmgate.io_cuda.code": "12040"`, azure+`resources_nvidia.com_gpu": "2"`, azure+`taint_x_y": "z:NoSchedule"`)

	stdout, _ = run(t, 0, "pool-labels --gpu amd --taints x:NoExecute --for cluster-api", "")
	sameData(t, strings.ReplaceAll(stdout, "capacity.cluster-autoscaler.kubernetes.io/", "c/"), `metadata: {annotations: {c/gpu-count: "1", c/gpu-type: amd.com/gpu, c/taints: "x:NoExecute",
  c/labels: "slurmgate.io/detected=true,slurmgate.io/gpu.count=1,slurmgate.io/gpu.present=true,slurmgate.io/gpu.vendor=amd"}}`)
	stdout, _ = run(t, 0, "pool-labels --storage hdd --taints x:NoExecute --for karpenter", "")
	sameData(t, stdout, `spec: {template: {metadata: {labels: {slurmgate.io/detected: "true", slurmgate.io/storage.hdd: "true"}}, spec: {taints: [{key: x, effect: NoExecute}]}}}`)
}

func TestPoolLabelsFindsThePartitionsOfASlurmConf(t *testing.T) {
	path := t.TempDir() + "/slurm.conf"
	expect.WriteFile(t, path, "ClusterName=Lab\nSlurmctldHost=c\nMaxNodeCount=9\nNodeSet=a Feature=cuda-12\nNodeSet=b Feature=h100\nPartitionName=new Nodes=a\nPartitionName=hopper Nodes=b\n")
	stdout, _ := run(t, 0, "pool-labels --gpu a100 --cuda 12.4 --for karpenter --slurm-conf "+path, "")
	expect.Contains(t, stdout, ` lab.partition.slurmgate.io/new: "true"`, ` partition.slurmgate.io/new: "true"`)
	expect.Equal(t, "it is in hopper", strings.Contains(stdout, "hopper"), false)
}

func TestPoolLabelsSaysWhenItGuessesASize(t *testing.T) {
	stdout, stderr := run(t, 0, "pool-labels --gpu h100 --for aws", "")
	expect.Contains(t, stdout, "gpu.memory-gb=64\n")
	expect.Contains(t, stderr, "warning: --gpu-memory: the h100 comes with 64 or 80")
	// Karpenter labels its nodes itself, so the table need not know the size.
	stdout, stderr = run(t, 0, "pool-labels --gpu rtx-5060-ti --gpu-memory 16 --for karpenter", "")
	expect.Contains(t, stdout, `gpu.memory-gb: "16"`)
	expect.Equal(t, "warnings", stderr, "")
}

func TestPoolsRefuseBadUsage(t *testing.T) {
	long := strings.Repeat("a", 63)
	for _, c := range []struct {
		code       int
		args, want string
	}{
		{2, "pool-labels --gpu a100", `"for" not set`},
		{2, "pool-labels --for gcp", "use aws, azure, cluster-api, karpenter"},
		{2, "pool-labels --for aws --gpu a1OO", "not a known GPU model"},
		{2, "pool-labels --for aws --gpu rtx-5060-ti --gpu-memory 16", "no node would get"},
		{1, "pool-labels --for aws --slurm-conf absent", "absent"},
		{1, "pool-labels --for aws --labels " + long + "/" + long, "longer than the 128"},
		{1, "pool-labels --for azure --taints a:NoSchedule,a:NoExecute", "one tag for each key"},
		{2, "serve pools --cloud-config absent", "--nodes 0:4:gpu"},
		{2, "serve pools --cloud-config absent --nodes 0:1:a --bind-address :8086", "needs mutual TLS"},
	} {
		_, stderr := run(t, c.code, c.args, "")
		expect.Contains(t, stderr, c.want)
	}
}
