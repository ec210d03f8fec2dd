package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api/labels"
)

// FixtureRoot is where each node has its MachineRoot.
const FixtureRoot = "/var/lib/machine"

// hostPaths are the node source's volumes, by name.
// The runtime makes the directories that a fixture lacks.
var hostPaths = [][2]string{
	{"sys", "/sys"}, {"proc-driver", "/proc/driver"}, {"proc-1-mountinfo", "/proc/1/mountinfo"},
	{"alternatives-parent", "/etc"}, {"usr", "/usr"}, {"opt", "/opt"},
}

// fixturePatch is the one change to the project's manifests: the node source's host paths are the fixture's.
const fixturePatch = `patches:
- patch: |
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: slurmgate-source, namespace: slurmgate-system}
    spec: {template: {spec: {volumes: [%s]}}}
`

// clustersPatch has the cluster source read the example's slurm.conf, as the walk-through does.
const clustersPatch = `configMapGenerator:
- {name: slurmgate-clusters, namespace: slurmgate-system, behavior: merge, literals: [%q]}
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
	if _, err := s.Kubectl(ctx, "apply", "--server-side", "--kustomize="+p.nfdManifests); err != nil {
		return err
	}
	if err := s.Install(ctx, Installation{}); err != nil {
		return err
	}

	s.Say("waiting for the nodes' labels and for the webhook")
	if err := s.Until(ctx, func() error { return s.checkLabels(ctx) }); err != nil {
		return err
	}
	return s.WaitForWebhook(ctx)
}

// Installation is a way to install slurmgate. The zero one is how a sandbox starts.
type Installation struct {
	// Component is a directory in manifests/components.
	Component string
	// RealHost lets the node source read this machine, in place of the fixtures.
	RealHost bool
	// Released installs the webhook, the gate and the manifests of the last release.
	Released bool
}

// Install applies the project's manifests, without waiting for the Pods.
func (s *Sandbox) Install(ctx context.Context, installation Installation) error {
	var clusters strings.Builder
	for _, suite := range s.suites {
		fmt.Fprintf(&clusters, "- slurmConf: %s/slurm-conf\n", suite.Namespace())
	}
	checkout := "../checkout"
	if installation.Released {
		tree, err := s.loadRelease(ctx)
		if err != nil {
			return err
		}
		if checkout, err = filepath.Rel(s.dir.File("overlays", "slurmgate"), tree); err != nil {
			return err
		}
	}
	kustomization := "resources: [" + checkout + "/manifests/base]\n" + fmt.Sprintf(clustersPatch, "clusters.yaml="+clusters.String())
	if installation.Component != "" {
		kustomization += "components: [../checkout/manifests/components/" + installation.Component + "]\n"
	}
	if !installation.RealHost {
		var volumes []string
		for _, volume := range hostPaths {
			volumes = append(volumes, fmt.Sprintf("{name: %s, hostPath: {path: %s}}", volume[0], FixtureRoot+volume[1]))
		}
		kustomization += fmt.Sprintf(fixturePatch, strings.Join(volumes, ", "))
	}
	dir, err := s.overlay("slurmgate", kustomization)
	if err == nil {
		_, err = s.Kubectl(ctx, "apply", "--kustomize="+dir)
	}
	return err
}

// overlay writes a kustomization, in which ../checkout stands for the project's directory, and returns its own.
func (s *Sandbox) overlay(name, kustomization string) (string, error) {
	dir := s.dir.File("overlays", name)
	checkout, err := filepath.Rel(dir, s.root)
	if err != nil {
		return "", err
	}
	kustomization = strings.ReplaceAll(kustomization, "../checkout", checkout)
	return dir, errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(dir+"/kustomization.yaml", []byte(kustomization), 0o644))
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
