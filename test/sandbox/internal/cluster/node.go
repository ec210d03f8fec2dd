package cluster

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// This is not in /run, so that it can be reached from outside the node.
	containerdSocket = "/var/lib/" + socketName

	cniConfig = `{"cniVersion": "0.4.0", "name": "sandbox", "plugins": [
	{"type": "ptp", "ipam": {"type": "host-local", "subnet": %q, "routes": [{"dst": "0.0.0.0/0"}]}}]}`

	// A user namespace may touch neither cgroups nor AppArmor, nor lower an OOM score.
	containerdConfig = `version = 2
grpc = {address = "` + containerdSocket + `"}
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/containerd/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + PauseImage + `"
disable_cgroup = true
disable_hugetlb_controller = true
disable_apparmor = true
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
# By default runc makes a kernel keyring for each container, and a user may have only 200.
options = {NoNewKeyring = true}
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
`

	kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
cgroupsPerQOS: false
enforceNodeAllocatable: []
containerRuntimeEndpoint: unix://` + containerdSocket + `
failCgroupV1: false
failSwapOn: false
# A node's Pod network has 253 addresses.
maxPods: 250
# The machine's disk is not the node's to manage.
evictionHard: {}
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
# Only the API server and the sandbox's Pods can reach the kubelet.
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
volumePluginDir: /var/lib/kubelet/flex
clusterDomain: cluster.local
clusterDNS: [` + ControlPlaneIP + `]
resolvConf: ""
`
)

// runNode runs containerd, a kubelet and kube-proxy, with an /etc, /run, /var/lib and /var/log of their own.
func runNode(plan Plan, name string) error {
	i, dir := slices.Index(plan.Nodes, name), plan.Dir
	if i < 0 || os.Getppid() != 1 {
		return fmt.Errorf("%q is not a node that the control plane started", name)
	}
	s := &script{dir: dir, logPrefix: name + "-"}
	s.do(func() error { return syscall.Sethostname([]byte(name)) })
	s.until("ip", "link", "set", "eth0", "up")
	s.ip("link set lo up", "addr add "+nodeIP(i)+"/24 dev eth0", "route add default via "+ControlPlaneIP)
	s.forward()

	etc, log := dir.NodeEtc(name), dir.File(name, "log")
	s.run("mkdir", "-p", etc, log, dir.NodeVarLib(name))
	for _, file := range []string{"passwd", "group", "hosts", "nsswitch.conf", "protocols", "alternatives", "ld.so.cache"} {
		if _, err := os.Stat("/etc/" + file); err == nil {
			s.run("cp", "-r", "/etc/"+file, etc)
		}
	}
	s.run("cp", "-L", "/etc/os-release", etc)
	s.mount("tmpfs", "/run", "tmpfs", 0)
	s.mount(etc, "/etc", "", syscall.MS_BIND)
	s.mount(log, "/var/log", "", syscall.MS_BIND)
	s.mount(dir.NodeVarLib(name), "/var/lib", "", syscall.MS_BIND)
	s.mount("", "/", "", syscall.MS_REC|syscall.MS_SHARED)

	flags := func() []string { return nil }
	if name == plan.Spare && s.err == nil {
		// The kubelet reads them at each start.
		flags = func() []string { return awaitJoin(dir) }
		flags()
	}
	s.write("/etc/cni/net.d/sandbox.conflist", fmt.Sprintf(cniConfig, nodePods(i)))
	s.write("/etc/containerd/config.toml", containerdConfig)
	s.daemon("containerd")
	s.until("ctr", "--address="+containerdSocket, "version")
	for _, image := range plan.Images {
		s.run(dir.ImportCommand(name, image)...)
	}

	kubeconfig := "--kubeconfig=" + dir.File(KubeconfigFile)
	s.until("kubectl", "get", "--raw=/readyz")
	s.write("/etc/kubelet.yaml", kubeletConfig)
	s.daemonWith(flags, "kubelet", kubeconfig, "--config=/etc/kubelet.yaml", "--node-ip="+nodeIP(i))
	// Started before its Node exists, kube-proxy backs off for seconds.
	s.until("kubectl", "get", "node", name)
	// The zeros keep it from the machine's conntrack settings.
	s.daemon("kube-proxy", kubeconfig, "--proxy-mode=nftables", "--cluster-cidr="+podRange,
		"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0")
	if s.err != nil {
		return s.err
	}
	select {}
}

func awaitJoin(dir Dir) (flags []string) {
	for ; ; time.Sleep(200 * time.Millisecond) {
		if content, err := os.ReadFile(dir.JoinFile()); err == nil {
			return strings.Fields(string(content))
		}
	}
}
