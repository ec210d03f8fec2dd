package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// SpareNode is not one of the Nodes. It can Join, and again after each Leave.
const SpareNode = "cherry-a100"

var spareDaemons = []Daemon{Kubelet(SpareNode), SpareNode + "-kube-proxy"}

// Join starts the spare node, with more flags for its kubelet.
func (s *Sandbox) Join(ctx context.Context, flags ...string) error {
	file := s.dir.JoinFile()
	again := exists(file) == nil
	err := errors.Join(os.WriteFile(file+".new", []byte(strings.Join(flags, " ")), 0o644), os.Rename(file+".new", file))
	if err != nil || !again {
		return err
	}
	return s.Restart(ctx, spareDaemons...)
}

// Leave switches the spare node off, and removes it and its Pods.
func (s *Sandbox) Leave(ctx context.Context) error {
	if err := s.Kill(ctx, spareDaemons...); err != nil {
		return err
	}
	if _, err := s.Kubectl(ctx, "delete", "node", SpareNode); err != nil {
		return err
	}
	_, err := s.Kubectl(ctx, "delete", "pods", "--all-namespaces", "--force", "--field-selector=spec.nodeName="+SpareNode)
	if err != nil {
		return err
	}
	// NFD would label the next Node of that name at once from what its worker and the node source have left.
	stale, _ := filepath.Glob(filepath.Join(s.NFDDir(SpareNode), "features.d", "*")) // The pattern is valid.
	for _, file := range stale {
		if err := os.Remove(file); err != nil {
			return err
		}
	}
	_, err = s.Kubectl(ctx, "delete", "nodefeature", "--namespace=node-feature-discovery", "--ignore-not-found", SpareNode)
	return err
}
