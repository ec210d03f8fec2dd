package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/labels"
)

// ExampleDir is the example Slurm cluster, and ExampleNamespace where it goes.
const (
	ExampleDir       = "manifests/examples/slurm-cluster"
	ExampleNamespace = "slurm"
)

// hostFolders are those that the node source mounts, each by a volume of a like name.
var hostFolders = []string{"/sys", "/proc", "/etc", "/usr/local", "/opt"}

const overlayDir = "overlay"

// overlay is the project's base with one change: the node source's host folders are the fixture's.
const overlay = `resources: [%s]
patches:
- patch: |
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: slurmgate-source, namespace: slurmgate-system}
    spec: {template: {spec: {volumes: [%s]}}}
`

// volume stands in for a storage class. Every node sees its folder, as it would network storage.
const volume = `apiVersion: v1
kind: PersistentVolume
metadata: {name: shared}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  hostPath: {path: %s, type: DirectoryOrCreate}
`

func (s *Sandbox) install(ctx context.Context, p parts) error {
	succeeds := func(args ...string) error {
		return s.Until(ctx, func() error {
			_, err := s.Kubectl(ctx, args...)
			return err
		})
	}
	if err := succeeds("wait", "--for=condition=Established", "--filename="+p.plan.CertManagerCRDs); err != nil {
		return err
	}

	s.Say("installing Node Feature Discovery " + nfdVersion + " and slurmgate")
	if err := s.writeOverlay(); err != nil {
		return err
	}
	for _, dir := range []string{s.dir.File(overlayDir), p.nfdManifests} {
		if _, err := s.Kubectl(ctx, "apply", "--server-side", "--kustomize="+dir); err != nil {
			return err
		}
	}
	if _, err := s.KubectlInput(ctx, fmt.Sprintf(volume, s.dir.File("volume")), "create", "--filename=-"); err != nil {
		return err
	}

	s.Say("waiting for the nodes' labels and for the webhook")
	if err := s.Until(ctx, func() error { return s.checkLabels(ctx) }); err != nil {
		return err
	}
	return s.WaitForWebhook(ctx)
}

func (s *Sandbox) writeOverlay() error {
	dir := s.dir.File(overlayDir)
	base, err := filepath.Rel(dir, filepath.Join(s.root, "manifests", "base"))
	if err != nil {
		return err
	}
	var volumes []string
	for _, folder := range hostFolders {
		volumes = append(volumes, fmt.Sprintf("{name: %s, hostPath: {path: /var/lib/machine%s}}", strings.ReplaceAll(folder[1:], "/", "-"), folder))
	}
	content := fmt.Appendf(nil, overlay, fmt.Sprintf("%q", base), strings.Join(volumes, ", "))
	return errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(dir+"/kustomization.yaml", content, 0o644))
}

func (s *Sandbox) checkLabels(ctx context.Context) error {
	nodes, err := s.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: string(labels.Detected)})
	if err == nil && len(nodes.Items) < len(Nodes) {
		return fmt.Errorf("%d of %d nodes have their labels", len(nodes.Items), len(Nodes))
	}
	return err
}

// WaitForWebhook returns once the API server gets a Pod injected.
func (s *Sandbox) WaitForWebhook(ctx context.Context) error {
	probe := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "probe", Annotations: map[string]string{"slurm.role": "accounting"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: BusyboxImage}}},
	}
	return s.Until(ctx, func() error {
		pod, err := s.Client.CoreV1().Pods("default").Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && len(pod.Spec.InitContainers) == 0 {
			return errors.New("a Slurm Pod is admitted without its gate")
		}
		return err
	})
}

// PrepareExample makes the namespace and the munge key that the example needs.
func (s *Sandbox) PrepareExample(ctx context.Context) error {
	if _, err := s.Kubectl(ctx, "create", "namespace", ExampleNamespace); err != nil {
		return err
	}
	_, err := s.KubectlInput(ctx, rand.Text()+rand.Text(),
		"--namespace="+ExampleNamespace, "create", "secret", "generic", "munge", "--from-file=munge.key=/dev/stdin")
	return err
}
