package sandbox

import (
	"context"
	"errors"
	"os"
	"strings"
)

// SpareNode is not one of the Nodes. It can Join once.
const SpareNode = "cherry-a100"

// Join starts the spare node, with more flags for its kubelet.
func (s *Sandbox) Join(flags ...string) error {
	file := s.dir.JoinFile()
	return errors.Join(os.WriteFile(file+".new", []byte(strings.Join(flags, " ")), 0o644), os.Rename(file+".new", file))
}

// Leave switches the spare node off, and removes it and its Pods.
func (s *Sandbox) Leave(ctx context.Context) error {
	if err := s.Kill(ctx, Kubelet(SpareNode), SpareNode+"-kube-proxy"); err != nil {
		return err
	}
	if _, err := s.Kubectl(ctx, "delete", "node", SpareNode); err != nil {
		return err
	}
	_, err := s.Kubectl(ctx, "delete", "pods", "--all-namespaces", "--force", "--field-selector=spec.nodeName="+SpareNode)
	return err
}
