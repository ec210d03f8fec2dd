package sandbox

import (
	"context"
	"fmt"
)

// ExampleDir is the example Slurm cluster.
const ExampleDir = "manifests/examples/slurm-cluster"

// Namespace returns where the example runs on this suite.
func (s Suite) Namespace() string {
	if s == Slurm2411 {
		return "slurm"
	}
	return "slurm-" + string(s)
}

// prerequisites simulate what a real cluster already has: a storage class, as a directory
// that every node sees, and a device plugin, as an entry in the node config.
const prerequisites = `apiVersion: v1
kind: Namespace
metadata: {name: %[1]s}
---
apiVersion: v1
kind: Secret
metadata: {name: %[4]s, namespace: %[1]s}
stringData: {%[5]s: '%[2]s'}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  claimRef: {namespace: %[1]s, name: state-controller-0}
  hostPath: {path: %[3]s, type: DirectoryOrCreate}
---
` + simulatedGPUs

const simulatedGPUs = `apiVersion: v1
kind: ConfigMap
metadata: {name: slurmgate-nodes, namespace: slurmgate-system}
data:
  config: "` + H100Node + `: {resources: {nvidia.com/gpu: 8}}"
`

// exampleOverlay gives the GPU workers /dev/null for a GPU, as the container runtime would give them the real one.
const exampleOverlay = `resources: [../checkout/%[3]s]
namespace: %[1]s
images: [{name: localhost/slurm, newTag: %[2]s}]
patches:
- target: {kind: StatefulSet, name: gpu-worker}
  patch: |
    {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: gpu-worker}, spec: {template: {spec: {
      volumes: [{name: gpu, hostPath: {path: /dev/null}}],
      containers: [{name: slurm, volumeMounts: [{name: gpu, mountPath: /dev/nvidia5}]}]}}}}
- target: {kind: ClusterRoleBinding}
  patch: '- {op: replace, path: /metadata/name, value: slurmgate-workers-nodes.%[1]s}'
`

// withoutCgroupConf is for Slurm 22.05, which does not know CgroupPlugin=disabled and does not need it.
const withoutCgroupConf = `- target: {kind: ConfigMap}
  patch: '- {op: remove, path: /data/cgroup.conf}'
`

// PrepareExample makes what the example needs, and returns a directory for kubectl apply -k.
func (s *Sandbox) PrepareExample(ctx context.Context, suite Suite) (string, error) {
	return s.PrepareExampleIn(ctx, suite, suite.Namespace())
}

// PrepareExampleIn is PrepareExample for another namespace, whose partitions get no labels.
func (s *Sandbox) PrepareExampleIn(ctx context.Context, suite Suite, namespace string) (string, error) {
	return s.PrepareExampleWith(ctx, suite, suite.Auth(), namespace)
}

// PrepareExampleWith is PrepareExampleIn with a choice of authentication.
func (s *Sandbox) PrepareExampleWith(ctx context.Context, suite Suite, auth Auth, namespace string) (string, error) {
	manifest := fmt.Sprintf(prerequisites, namespace, auth.NewKey(), s.dir.File("volumes", namespace), auth.Secret, auth.File)
	if _, err := s.KubectlInput(ctx, manifest, "apply", "--server-side", "--filename=-"); err != nil {
		return "", err
	}
	kustomization := fmt.Sprintf(exampleOverlay, namespace, suite, auth.dir)
	if suite == Slurm2205 {
		kustomization += withoutCgroupConf
	}
	return s.overlay(namespace, kustomization)
}
