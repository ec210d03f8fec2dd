package apiserver

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestAServiceAccountMayDoOnlyWhatTheManifestsGrant(t *testing.T) {
	t.Parallel()
	s := New(t, Options{NFD: true})
	expect.NoError(t, s.Client.List(t.Context(), &nfd.NodeFeatureList{}))

	config, err := clientcmd.BuildConfigFromFlags("", Kubeconfig(t, s.ServiceAccount("slurmgate-system", "slurmgate-webhook")))
	expect.NoError(t, err)
	relay := kubernetes.NewForConfigOrDie(config).CoreV1()
	mayListNodes := func() bool {
		_, err := relay.Nodes().List(t.Context(), metav1.ListOptions{})
		return err == nil
	}
	expect.Equal(t, "the relay may list Nodes without its role", mayListNodes(), false)
	s.ApplyFiles(t, "manifests/base/namespace.yaml", "manifests/base/relay.yaml")
	expect.EventuallyEqual(t, "the relay may list Nodes", mayListNodes, true)
	_, err = relay.Secrets("").List(t.Context(), metav1.ListOptions{})
	expect.Equal(t, "listing Secrets is forbidden", apierrors.IsForbidden(err), true)
}

func TestTheProcessesEndWithAKilledTestBinary(t *testing.T) {
	t.Parallel()
	const childVariable = "SLURMGATE_TEST_CHILD"
	if os.Getenv(childVariable) != "" {
		s := New(t, Options{})
		fmt.Println(s.Config.Host, s.env.ControlPlane.Etcd.URL)
		_, _ = io.Copy(io.Discard, os.Stdin) // This blocks until the parent kills this process.
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childVariable+"=1", "TMPDIR="+t.TempDir())
	_, err := child.StdinPipe()
	expect.NoError(t, err)
	output, err := child.StdoutPipe()
	expect.NoError(t, err)
	expect.NoError(t, child.Start())
	line, err := bufio.NewReader(output).ReadString('\n')
	expect.NoError(t, err)

	expectListening := func(want bool) {
		for address := range strings.FieldsSeq(line) {
			server, err := url.Parse(address)
			if err != nil || server.Hostname() != "127.0.0.1" {
				t.Fatalf("the child printed %q, want URLs on loopback", line)
			}
			expect.EventuallyEqual(t, address+" is listening", func() bool {
				connection, err := net.Dial("tcp", server.Host)
				return err == nil && connection.Close() == nil
			}, want)
		}
	}
	expectListening(true)
	expect.NoError(t, child.Process.Kill())
	expect.ErrorContains(t, child.Wait(), "killed")
	expectListening(false)
}
