package explain

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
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
	// logs are by container. A previous log has the suffix /previous.
	logs map[string]string
	// nodes is what scontrol shows. Without any, it fails as it does with a wrong munge key.
	nodes string
	// jobs is what squeue prints, with END for the end time.
	jobs string
	// lacks has the programs that the image does not have.
	lacks []string
	execs atomic.Int32
}

func (i *inside) run(command []string) (stdout, stderr string, code int) {
	i.execs.Add(1)
	end := "2033-05-18T03:33:20"
	if command[0] == "env" && !slices.Contains(i.lacks, "env") {
		if command[1] == scontrol.TimeFormat {
			end = "2000000000"
		}
		command = command[2:]
	}
	switch {
	case slices.Contains(i.lacks, command[0]):
		return "", "not found", 127
	case i.nodes == "":
		return "", "slurm_load_node error: Protocol authentication error\n", 1
	case command[0] == "squeue":
		return strings.ReplaceAll(i.jobs, "END", end), "", 0
	case slices.Contains(command, "config"):
		return "ClusterName = lab\nSlurmUser = slurm(64030)\nSlurmdPort = 6818\n", "", 0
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
		if r.FormValue("previous") == "true" {
			name += "/previous"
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
