package sandbox

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/slurmgate/slurmgate/test/machines"
	"github.com/slurmgate/slurmgate/test/sandbox/internal/cluster"
)

// launch makes the sandbox's directory and starts its processes.
func (s *Sandbox) launch(p parts) error {
	dir, lock, err := newStateDir()
	if err != nil {
		return err
	}
	defer lock.Close()
	s.dir, p.plan.Dir = dir, dir
	s.plan = p.plan
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	defer listener.Close()

	err = errors.Join(p.plan.Save(), os.Mkdir(dir.File(cluster.LogDir), 0o755), s.writeCredentials(listener.Addr().String()), s.writeMachines())
	if err != nil {
		return err
	}
	err = filepath.WalkDir(string(dir), func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, cluster.FirstID, cluster.FirstID))
	})
	if err != nil {
		return err
	}
	s.keeper, err = startKeeper(p.keeperProgram, dir, listener, lock)
	return err
}

func (s *Sandbox) writeMachines() error {
	for _, node := range append([]string{SpareNode}, Nodes...) {
		if _, err := machines.Extract(node, s.MachineRoot(node)); err != nil {
			return err
		}
	}
	return nil
}

// writeCredentials makes the API server's certificate, one admin token for
// everybody, and a kubeconfig for inside the sandbox and another for outside.
func (s *Sandbox) writeCredentials(outsideAddress string) error {
	// The last is the ClusterIP of the Service "kubernetes".
	addresses := []net.IP{net.IPv4(127, 0, 0, 1), net.IPv4(10, 96, 0, 1)}
	certificate, key, err := cert.GenerateSelfSignedCertKey(cluster.ControlPlaneIP, addresses, []string{"kubernetes.default.svc"})
	if err != nil {
		return err
	}
	token := rand.Text()
	kubeconfig := func(path, address string) error {
		return clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters:       map[string]*clientcmdapi.Cluster{"sandbox": {Server: "https://" + address, CertificateAuthorityData: certificate}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {Token: token}},
			Contexts:       map[string]*clientcmdapi.Context{"sandbox": {Cluster: "sandbox", AuthInfo: "admin"}},
			CurrentContext: "sandbox",
		}, path)
	}
	s.Kubeconfig = s.dir.File("kubeconfig")
	err = errors.Join(
		os.WriteFile(s.dir.File(cluster.CertFile), certificate, 0o600),
		os.WriteFile(s.dir.File(cluster.KeyFile), key, 0o600),
		os.WriteFile(s.dir.File(cluster.TokenFile), []byte(token+",admin,admin,system:masters\n"), 0o600),
		kubeconfig(s.dir.File(cluster.KubeconfigFile), cluster.APIAddress),
		kubeconfig(s.Kubeconfig, outsideAddress),
	)
	if err != nil {
		return err
	}
	s.Client, err = s.ClientAs("")
	return err
}

// ClientAs returns a client that acts as a user; with none, as the admin.
func (s *Sandbox) ClientAs(user string) (kubernetes.Interface, error) {
	config, err := clientcmd.BuildConfigFromFlags("", s.Kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS, config.Impersonate.UserName = -1, user
	return kubernetes.NewForConfig(config)
}
