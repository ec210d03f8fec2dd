package sandbox

import (
	"context"
	"fmt"
	"path/filepath"
	"syscall"
)

// Release is the commit of the last release. The checkout must have it in its history.
const Release = "f08d572"

// loadRelease builds the release's webhook and gate if they are not cached, and imports them on all nodes. It returns the release's files.
func (s *Sandbox) loadRelease(ctx context.Context) (tree string, err error) {
	b, err := newBuilder(ctx, s.Say)
	if err != nil {
		return "", err
	}
	lock, err := lockDir(b.cache, syscall.LOCK_EX)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	archives, err := b.images(artifact{name: "release", doing: "building the release " + Release, recipe: Release}, func(w *imageBuilder) {
		tree := filepath.Join(w.dir, "tree")
		w.run(ctx, "git", "-C", b.root, "archive", "--prefix=tree/", "--output="+w.scratch("tree.tar"), Release)
		w.run(ctx, "tar", "-xf", w.scratch("tree.tar"), "-C", w.dir)
		// The webhook names the gate's image in its configuration.
		w.run(ctx, "sed", "-i", "-E", `s,(localhost/slurmgate(-gate)?):dev,\1:`+Release+",", tree+"/manifests/base/config.yaml", tree+"/manifests/base/webhook.yaml")
		flags := w.buildGoImage(ctx, tree)
		for target, image := range map[string]string{"webhook": "localhost/slurmgate:" + Release, "gate": "localhost/slurmgate-gate:" + Release} {
			w.build(ctx, image, tree+"/Dockerfile.webhook", tree, append(flags, "--target="+target)...)
			w.save(ctx, image)
		}
	})
	for _, archive := range archives {
		for _, node := range Nodes {
			if _, err := run(ctx, "", s.dir.ImportCommand(node, archive)...); err != nil {
				return "", fmt.Errorf("%s: %w", node, err)
			}
		}
		tree = filepath.Join(filepath.Dir(archive), "tree")
	}
	return tree, err
}
