package explain

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/slurmpods"
)

// inside is what the Pods of one namespace log, and what their commands print.
type inside struct {
	// logs are by container. A previous log has the suffix /previous, its last minutes /recent, and its first bytes /start.
	logs map[string]string
	// nodes is what scontrol shows. Without any, the commands fail with failure, or else as they do with a wrong munge key.
	nodes, failure string
	// maxNodes is MaxNodeCount, if it is not 64.
	maxNodes string
	// lacks has the programs that the image does not have.
	lacks          []string
	execs, squeues atomic.Int32
}

func (i *inside) run(command []string) (stdout, stderr string, code int) {
	i.execs.Add(1)
	switch {
	case command[0] != "env" || command[1] != scontrol.TimeFormat, slices.Contains(i.lacks, command[2]):
		return "", "not found", 127
	case command[2] == "squeue":
		i.squeues.Add(1)
	case i.nodes == "":
		return "", cmp.Or(i.failure, "slurm_load_node error: Protocol authentication error") + "\n", 1
	case slices.Contains(command, "config"):
		return "ClusterName = lab\nSlurmUser = slurm(64030)\nSlurmdPort = 6818\nMaxNodeCount = " + cmp.Or(i.maxNodes, "64") + "\n", "", 0
	}
	return i.nodes, "", 0
}

// kubelet serves logs and exec to the API server, on loopback. It maps namespaces to *inside.
type kubelet struct{ sync.Map }

func startKubelet(t *testing.T, server *apiserver.Server) *kubelet {
	k, mux := &kubelet{}, http.NewServeMux()
	of := func(r *http.Request) *inside {
		i, _ := k.LoadOrStore(r.PathValue("namespace"), &inside{})
		return i.(*inside)
	}
	mux.HandleFunc("/containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("container")
		for option, suffix := range map[string]string{"previous": "/previous", "sinceSeconds": "/recent", "limitBytes": "/start"} {
			if r.FormValue(option) != "" {
				name += suffix
			}
		}
		fmt.Fprint(w, of(r).logs[name])
	})
	mux.HandleFunc("/exec/{namespace}/{pod}/slurm", func(w http.ResponseWriter, r *http.Request) { serveExec(w, r, of(r)) })
	listener := httptest.NewTLSServer(mux)
	t.Cleanup(listener.Close)
	expect.NoError(t, server.Client.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: slurmpods.Node}, Status: corev1.NodeStatus{
		Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}},
		DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(listener.Listener.Addr().(*net.TCPAddr).Port)}},
	}}))
	return k
}

func serveExec(w http.ResponseWriter, r *http.Request, i *inside) {
	if _, err := httpstream.Handshake(r, w, []string{remotecommand.StreamProtocolV4Name}); err != nil {
		return
	}
	opened := make(chan httpstream.Stream, 3)
	connection := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replySent <-chan struct{}) error {
		go func() {
			<-replySent
			opened <- stream
		}()
		return nil
	})
	if connection == nil {
		return
	}
	defer connection.Close()
	stdout, stderr, code := i.run(r.URL.Query()["command"])
	result := `{"status":"Success"}`
	if code != 0 {
		result = fmt.Sprintf(`{"status":"Failure","reason":"NonZeroExitCode","details":{"causes":[{"reason":"ExitCode","message":"%d"}]}}`, code)
	}
	output := map[string]string{corev1.StreamTypeStdout: stdout, corev1.StreamTypeStderr: stderr, corev1.StreamTypeError: result}
	for _, stream := range []httpstream.Stream{<-opened, <-opened, <-opened} {
		_, _ = io.WriteString(stream, output[stream.Headers().Get(corev1.StreamType)]) // The client's test fails if it gets nothing.
		stream.Close()
	}
	<-connection.CloseChan()
}
