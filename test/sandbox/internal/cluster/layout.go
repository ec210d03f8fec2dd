// Package cluster is the inside of the sandbox: the processes that make its
// namespaces and run Kubernetes in them.
//
// Three kinds of process run this code. The keeper stays outside and cleans up.
// Its child is process 1 of new user, network, mount and process namespaces, and
// runs the control plane. Each node has a network and mounts of its own.
package cluster

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

// The user and group ids inside are this range outside, where they own nothing else.
const (
	FirstID = 1_000_000_000
	idCount = 65536
)

// These addresses exist only in the sandbox's network, which has no route out.
const (
	ControlPlaneIP = "10.99.0.1"
	CachingDNSIP   = "10.99.0.2"
	APIAddress     = ControlPlaneIP + ":6443"
	serviceRange   = "10.96.0.0/16"
	podRange       = "10.244.0.0/16"
)

// PauseImage holds each Pod's namespaces.
const PauseImage = "localhost/pause:dev"

// Plan says what to run. It is stored in the sandbox's directory.
type Plan struct {
	Dir Dir
	// Path has the directories of the programs.
	Path []string
	// Images are archives that every node imports.
	Images []string
	// CertManagerCRDs is a manifest.
	CertManagerCRDs string
	Nodes           []string
	// Spare is the one of the Nodes that waits for its JoinFile.
	Spare string
}

// Dir is the directory with all of a sandbox's state.
type Dir string

// File returns the path of something in the directory.
func (d Dir) File(name ...string) string { return filepath.Join(string(d), filepath.Join(name...)) }

// The files that are made outside and read inside.
const (
	planFile       = "plan.json"
	KubeconfigFile = "inside.kubeconfig"
	CertFile       = "apiserver.crt"
	KeyFile        = "apiserver.key"
	TokenFile      = "tokens.csv"
	LogDir         = "log"
)

// PIDFile has the id by which the machine knows the sandbox's process 1.
const PIDFile = "pid"

// NodeVarLib returns the directory that a node sees as /var/lib.
func (d Dir) NodeVarLib(node string) string { return d.File(node, "lib") }

const socketName = "cri.sock"

// ImportCommand returns the command that gives a node the images of an archive.
func (d Dir) ImportCommand(node, archive string) []string {
	return []string{"ctr", "--address=" + filepath.Join(d.NodeVarLib(node), socketName), "--namespace=k8s.io", "images", "import", "--no-unpack", archive}
}

// NodeEtc returns the directory that a node sees as /etc.
func (d Dir) NodeEtc(node string) string { return d.File(node, "etc") }

// KillFiles returns the file that keeps a daemon stopped while it exists, and the file that confirms that the daemon has stopped.
func (d Dir) KillFiles(daemon string) (request, done string) {
	return d.File("kill-" + daemon), d.File("killed-" + daemon)
}

// JoinFile returns the file that holds more flags for the spare node's kubelet.
func (d Dir) JoinFile() string { return d.File("join") }

// Save stores the plan for the sandbox's processes.
func (p Plan) Save() error {
	content, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return os.WriteFile(p.Dir.File(planFile), content, 0o644)
}

func loadPlan(dir Dir) (plan Plan, err error) {
	content, err := os.ReadFile(dir.File(planFile))
	if err != nil {
		return plan, err
	}
	err = json.Unmarshal(content, &plan)
	return plan, err
}

func nodeIP(i int) string   { return fmt.Sprintf("10.99.0.%d", 11+i) }
func nodePods(i int) string { return fmt.Sprintf("10.244.%d.0/24", 1+i) }

// Main runs the process that args name: keeper DIR, init DIR, or node DIR NAME.
func Main(args []string) error {
	if len(args) < 2 {
		return fmt.Errorf("package sandbox starts this program; it cannot run %q", args)
	}
	plan, err := loadPlan(Dir(args[1]))
	if err != nil {
		return err
	}
	switch args[0] {
	case "keeper":
		return keep(plan)
	case "init":
		return runControlPlane(plan)
	}
	return runNode(plan, args[len(args)-1])
}
