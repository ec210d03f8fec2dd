package sandbox

import (
	"context"
	"fmt"
	"path/filepath"
	"syscall"
)

// ChartDir is the chart of a Slurm cluster.
const ChartDir = "manifests/slurm-chart"

// FullImage returns the name of the chart's image when it is built on this suite. It is four times the size of the small one.
func (s Suite) FullImage() string { return "localhost/slurm-full:" + string(s) }

// HasSSSD is false for Debian testing, from which SSSD has been removed.
func (s Suite) HasSSSD() bool { return s != SlurmLatest }

// ServicesImage has what a site runs beside Slurm: Debian's OpenLDAP and Prometheus.
const ServicesImage = "localhost/services:dev"

const servicesDockerfile = `FROM %s
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends prometheus slapd && rm -rf /var/lib/apt/lists/*
`

// LoadFullImage builds that image if it is not cached, and imports it on some nodes.
func (s *Sandbox) LoadFullImage(ctx context.Context, suite Suite, nodes ...string) error {
	a := artifact{name: "full-" + string(suite), doing: "building the chart's image on Debian " + string(suite), sources: []string{ChartDir + "/Dockerfile"}}
	return s.loadDerived(ctx, suite, a, nodes, func(w *imageBuilder) {
		dir := filepath.Join(s.root, ChartDir)
		flags := []string{"--build-arg=BASE=" + suite.Image()}
		if !suite.HasSSSD() {
			flags = append(flags, "--build-arg=SSSD=")
		}
		w.build(ctx, suite.FullImage(), dir+"/Dockerfile", dir, flags...)
		w.save(ctx, suite.FullImage())
	})
}

// LoadServicesImage does the same for ServicesImage.
func (s *Sandbox) LoadServicesImage(ctx context.Context, node string) error {
	a := artifact{name: "services", doing: "building the image of OpenLDAP and Prometheus", recipe: servicesDockerfile}
	return s.loadDerived(ctx, Slurm2411, a, []string{node}, func(w *imageBuilder) {
		w.run(ctx, "mkdir", w.scratch("empty"))
		w.buildText(ctx, ServicesImage, fmt.Sprintf(servicesDockerfile, Slurm2411.Image()), w.scratch("empty"))
		w.save(ctx, ServicesImage)
	})
}

// loadDerived is for an image that is built on a suite's small one.
func (s *Sandbox) loadDerived(ctx context.Context, suite Suite, a artifact, nodes []string, build func(*imageBuilder)) error {
	b, err := newBuilder(ctx, s.Say)
	if err != nil {
		return err
	}
	lock, err := lockDir(b.cache, syscall.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.Close()
	small, err := b.slurmImage(ctx, suite)
	if err != nil {
		return err
	}
	a.recipe += filepath.Base(filepath.Dir(small[0]))
	archives, err := b.images(a, func(w *imageBuilder) {
		w.buildah(ctx, "pull", "docker-archive:"+small[0])
		build(w)
	})
	for _, node := range nodes {
		if err == nil {
			_, err = run(ctx, "", s.dir.ImportCommand(node, archives[0])...)
		}
	}
	return err
}

// sharedVolume is a directory that every node sees.
const sharedVolume = `---
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s-%[2]s}
spec:
  accessModes: [ReadWriteOnce, ReadWriteMany]
  capacity: {storage: 10Ti}
  claimRef: {namespace: %[1]s, name: %[2]s}
  hostPath: {path: %[3]s, type: DirectoryOrCreate}
`

// PrepareChart makes a namespace, and takes the place of a storage class for some claims, and of a device plugin.
func (s *Sandbox) PrepareChart(ctx context.Context, namespace string, claims ...string) error {
	manifest := fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n---\n%s", namespace, simulatedGPUs)
	for _, claim := range claims {
		manifest += fmt.Sprintf(sharedVolume, namespace, claim, s.dir.File("volumes", namespace+"-"+claim))
	}
	_, err := s.KubectlInput(ctx, manifest, "apply", "--server-side", "--filename=-")
	return err
}

// releasedProduction runs the last release's production example on one node. The GPU worker is left out.
const releasedProduction = `resources: [%[3]s/manifests/examples/production]
namespace: %[1]s
images: [{name: localhost/slurm-production, newName: localhost/slurm-full, newTag: %[2]s}]
patches:
- target: {kind: "StatefulSet|Deployment"}
  patch: '- {op: add, path: /spec/template/spec/nodeSelector, value: {kubernetes.io/hostname: ` + H100Node + `}}'
- target: {kind: StatefulSet, name: worker}
  patch: '- {op: remove, path: /spec/template/metadata/annotations/slurm.gpu}'
- target: {kind: StatefulSet, name: gpu-worker}
  patch: '- {op: replace, path: /spec/replicas, value: 0}'
- target: {kind: ClusterRoleBinding}
  patch: '- {op: replace, path: /metadata/name, value: slurmgate-workers-nodes.%[1]s}'
`

// ReleasedProduction returns a directory for kubectl apply -k, with the example that the chart replaces. It needs the git history.
func (s *Sandbox) ReleasedProduction(ctx context.Context, suite Suite, namespace string) (string, error) {
	tree, err := s.loadRelease(ctx)
	if err != nil {
		return "", err
	}
	relative, err := filepath.Rel(s.dir.File("overlays", namespace), tree)
	if err != nil {
		return "", err
	}
	return s.overlay(namespace, fmt.Sprintf(releasedProduction, namespace, suite, relative))
}
