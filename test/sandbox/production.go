package sandbox

import (
	"context"
	"fmt"
	"path/filepath"
	"syscall"
)

// ProductionDir is the example with accounting, REST, users, SSH and MPI.
const ProductionDir = "manifests/examples/production"

// ProductionNode is the only node that gets the production image, which is four times the size of the small one.
const ProductionNode = H100Node

// ProductionImage returns the name of the production example's image when it is built on this suite.
func (s Suite) ProductionImage() string { return "localhost/slurm-production:" + string(s) }

// LoadProductionImage builds that image if it is not cached, and imports it on ProductionNode.
func (s *Sandbox) LoadProductionImage(ctx context.Context, suite Suite) error {
	b, err := newBuilder(ctx, s.Say)
	if err != nil {
		return err
	}
	lock, err := lockDir(b.cache, syscall.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.Close()
	archives, err := b.productionImage(ctx, suite)
	if err == nil {
		_, err = run(ctx, "", s.dir.ImportCommand(ProductionNode, archives[0])...)
	}
	return err
}

func (b *builder) productionImage(ctx context.Context, suite Suite) ([]string, error) {
	small, err := b.slurmImage(ctx, suite)
	if err != nil {
		return nil, err
	}
	a := artifact{
		name: "production-" + string(suite), doing: "building the production example's image on Debian " + string(suite),
		sources: []string{ProductionDir + "/Dockerfile"}, recipe: filepath.Base(filepath.Dir(small[0])),
	}
	return b.images(a, func(w *imageBuilder) {
		dir := filepath.Join(b.root, ProductionDir)
		w.buildah(ctx, "pull", "docker-archive:"+small[0])
		w.build(ctx, suite.ProductionImage(), dir+"/Dockerfile", dir, "--build-arg=BASE="+suite.Image())
		w.save(ctx, suite.ProductionImage())
	})
}

// sharedVolume takes the place of a storage class, for one claim.
const sharedVolume = `---
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s-%[2]s}
spec:
  accessModes: [ReadWriteOnce, ReadWriteMany]
  capacity: {storage: 10Gi}
  claimRef: {namespace: %[1]s, name: %[2]s}
  hostPath: {path: %[3]s, type: DirectoryOrCreate}
`

// onProductionNode continues exampleOverlay. The GPU worker is placed without its partition, which has no labels in this namespace.
const onProductionNode = `- target: {kind: "StatefulSet|Deployment"}
  patch: '- {op: add, path: /spec/template/spec/nodeSelector, value: {kubernetes.io/hostname: ` + ProductionNode + `}}'
- target: {kind: StatefulSet, name: worker}
  patch: '- {op: remove, path: /spec/template/metadata/annotations/slurm.gpu}'
- target: {kind: StatefulSet, name: gpu-worker}
  patch: '- {op: remove, path: /spec/template/metadata/annotations/slurm.partition}'
`

// PrepareProduction makes the volumes and the key of both examples. The other Secrets are left to the caller.
func (s *Sandbox) PrepareProduction(ctx context.Context, suite Suite, namespace string) error {
	if _, err := s.PrepareExampleIn(ctx, suite, namespace); err != nil {
		return err
	}
	var volumes string
	for _, claim := range []string{"home", "database-slurmdbd-0"} {
		volumes += fmt.Sprintf(sharedVolume, namespace, claim, s.dir.File("volumes", namespace+"-"+claim))
	}
	_, err := s.KubectlInput(ctx, volumes, "apply", "--filename=-")
	return err
}

// ProductionOverlay returns a directory for kubectl apply -k, which runs on ProductionNode:
// ExampleDir or ProductionDir, with some components of the production example added.
func (s *Sandbox) ProductionOverlay(suite Suite, namespace, dir string, components ...string) (string, error) {
	kustomization := fmt.Sprintf(exampleOverlay, namespace, suite, dir) + onProductionNode + "components:\n"
	for _, component := range components {
		kustomization += "- ../checkout/" + ProductionDir + "/components/" + component + "\n"
	}
	return s.overlay(namespace, kustomization)
}
