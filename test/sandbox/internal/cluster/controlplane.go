package cluster

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
)

// Cluster names are not cached, as with current kubeadm, except at
// CachingDNSIP, which caches them as older clusters do. No other name exists.
const corefile = `(names) {
	errors
	kubernetes {
		kubeconfig %s sandbox
		pods insecure
		ttl 30
	}
}
cluster.local in-addr.arpa {
	bind ` + ControlPlaneIP + `
	import names
}
cluster.local {
	bind ` + CachingDNSIP + `
	import names
	cache 30
}
. {
	bind ` + ControlPlaneIP + ` ` + CachingDNSIP + `
	template ANY ANY {
		rcode NXDOMAIN
	}
}
`

// runControlPlane is process 1 of the sandbox.
func runControlPlane(plan Plan) error {
	// The steps below change mounts and addresses, which must never be the machine's own.
	if os.Getpid() != 1 {
		return fmt.Errorf("process %d is not the first of a namespace", os.Getpid())
	}
	syscall.CloseOnExec(apiListenerFD)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // Any end of it means that the keeper is gone.
		os.Exit(1)
	}()
	dir := plan.Dir
	kubeconfig, cert, key := dir.File(KubeconfigFile), dir.File(CertFile), dir.File(KeyFile)

	s := &script{dir: dir}
	s.mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE)
	s.mount("proc", "/proc", "proc", syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC)
	s.mount("tmpfs", "/run", "tmpfs", 0)
	s.ip("link set lo up", "link add br0 type bridge", "addr add "+ControlPlaneIP+"/24 dev br0", "addr add "+CachingDNSIP+"/24 dev br0", "link set br0 up")
	s.forward()
	s.do(relayAPI)

	const etcd = "http://127.0.0.1:2379"
	s.daemon("etcd", "--data-dir=/run/etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd)
	s.daemon("kube-apiserver", "--etcd-servers="+etcd, "--advertise-address="+ControlPlaneIP,
		"--tls-cert-file="+cert, "--tls-private-key-file="+key, "--service-cluster-ip-range="+serviceRange,
		"--token-auth-file="+dir.File(TokenFile), "--authorization-mode=RBAC", "--allow-privileged",
		"--service-account-key-file="+key, "--service-account-signing-key-file="+key,
		"--service-account-issuer=https://kubernetes.default.svc", "--kubelet-preferred-address-types=InternalIP",
		// The benchmarks compare the webhook with a policy.
		"--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
		// No kube-proxy runs here, so webhooks are called at their Pods' addresses.
		"--enable-aggregator-routing")
	for i, name := range plan.Nodes {
		startNode(s, i, name)
	}
	s.until("kubectl", "get", "--raw=/readyz")

	s.daemon("kube-controller-manager", "--kubeconfig="+kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--service-account-private-key-file="+key, "--root-ca-file="+cert, "--flex-volume-plugin-dir="+dir.File("flex"))
	s.daemon("kube-scheduler", "--kubeconfig="+kubeconfig, "--leader-elect=false", "--secure-port=0")
	s.write(dir.File("Corefile"), fmt.Sprintf(corefile, kubeconfig))
	s.daemon("coredns", "-conf", dir.File("Corefile"))
	s.run("kubectl", "create", "-f", plan.CertManagerCRDs)
	s.until("kubectl", "wait", "--for=condition=Established", "-f", plan.CertManagerCRDs)
	s.daemon("cert-manager")
	if s.err != nil {
		return s.err
	}
	select {}
}

// startNode starts a node in namespaces of its own, and plugs it into the bridge.
func startNode(s *script, i int, name string) {
	node := self("node", string(s.dir), name)
	node.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS}
	if s.do(func() error { return supervise(s.dir, name, func() *exec.Cmd { return node }) }); s.err == nil {
		s.ip(fmt.Sprintf("link add veth%d master br0 type veth peer name eth0 netns %d", i, node.Process.Pid),
			fmt.Sprintf("link set veth%d up", i),
			"route add "+nodePods(i)+" via "+nodeIP(i))
	}
}

// relayAPI passes connections from the host's loopback to the API server.
func relayAPI() error {
	listener, err := net.FileListener(os.NewFile(apiListenerFD, "listener"))
	if err != nil {
		return err
	}
	go func() {
		for {
			outside, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(outside)
		}
	}()
	return nil
}

// relay leaves it to the two ends to notice a broken connection.
func relay(outside net.Conn) {
	defer outside.Close()
	inside, err := net.Dial("tcp", APIAddress)
	if err != nil {
		return
	}
	go func() {
		defer inside.Close()
		_, _ = io.Copy(inside, outside)
	}()
	_, _ = io.Copy(outside, inside)
}
