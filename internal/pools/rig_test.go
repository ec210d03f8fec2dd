package pools_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/pools"
	"github.com/slurmgate/slurmgate/internal/pools/cherry"
	"github.com/slurmgate/slurmgate/internal/pools/config"
	pb "github.com/slurmgate/slurmgate/internal/pools/externalgrpc"
	"github.com/slurmgate/slurmgate/internal/pools/fleet"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/fakecherry"
)

const (
	tokenSecret = "f2b81c0d9e7a4653"
	typedSecret = "vault-unseal-7c41d09be2"
	cloudInit   = "#!/bin/sh\nunlock " + typedSecret + "\njoin {{.BootstrapTokenID}}.{{.BootstrapTokenSecret}} {{.APIServerEndpoint}} {{.NodeLabels}} {{.Taints}}\n"
)

// rig is a provider with the pools gpu and spare, its cloud and its cluster.
type rig struct {
	*testing.T
	*fakecherry.Cloud
	options pools.Options
	// cluster is nil for none.
	cluster *rest.Config
	log     expect.Buffer

	// These are set by start.
	address string
	conn    *grpc.ClientConn
	client  pb.CloudProviderClient
	stop    func()
}

// newRig takes more lines for the section of the pool gpu, which has at most three servers.
func newRig(t *testing.T, more string) *rig {
	t.Parallel()
	r := &rig{T: t, Cloud: fakecherry.New()}
	api := httptest.NewServer(r.Cloud)
	t.Cleanup(api.Close)
	section := fmt.Sprintf("region=%s\nplan=%s\nos=%s\ncloudinit=%s\n", fakecherry.Region, fakecherry.Plan, fakecherry.Image, base64.StdEncoding.EncodeToString([]byte(cloudInit)))
	path := t.TempDir() + "/pools.ini"
	expect.WriteFile(t, path, fmt.Sprintf("[global]\nproject-id=%d\napi-server-endpoint=api.invalid:6443\n%s[nodegroupdef \"gpu\"]\n%[2]s%s\n", fakecherry.Project, section, more))
	environment := map[string]string{"CHERRY_AUTH_TOKEN": fakecherry.Token, "BOOTSTRAP_TOKEN_ID": "abc123", "BOOTSTRAP_TOKEN_SECRET": tokenSecret}
	loaded, err := config.Load(config.Source{
		Path: path, ClusterName: "lab", Sizes: []config.Size{{Name: "gpu", Max: 3}, {Name: "spare", Min: 1, Max: 20}},
		Catalog: hardware.Builtin(), Getenv: func(name string) string { return environment[name] },
	})
	expect.NoError(t, err)
	const fast = 10 * time.Millisecond
	r.options = pools.Options{
		Config: loaded, APIURL: api.URL + "/v1/", Address: "127.0.0.1:0", Namespace: "default",
		Timing: pools.Timing{API: cherry.Pace{Timeout: time.Hour, BackOff: time.Millisecond}, Fleet: fleet.Timing{Idle: fast, Busy: fast, Settle: time.Hour}, Report: 10 * fast},
	}
	t.Cleanup(func() { r.holdsNoSecret(r.log.String()) })
	return r
}

func (r *rig) holdsNoSecret(text string) {
	r.Helper()
	for _, secret := range []string{fakecherry.Token, fakecherry.Password, tokenSecret, typedSecret, base64.StdEncoding.EncodeToString([]byte(cloudInit))[:20]} {
		if strings.Contains(text, secret) {
			r.Errorf("%q is in:\n%s", secret, text)
		}
	}
}

func (r *rig) run(ctx context.Context) error {
	o, log := r.options, logr.FromSlogHandler(slog.NewTextHandler(&r.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	if r.cluster != nil {
		var err error
		if o.Manager, err = kube.NewManager(r.cluster, manager.Options{Logger: log}); err != nil {
			return err
		}
	}
	return pools.Run(ctx, o, log)
}

var serving = regexp.MustCompile(`serving the autoscaler" address=(\S+)`)

// start also is the restart of a provider that was stopped.
func (r *rig) start() *rig {
	r.Helper()
	before := len(r.log.String())
	ctx, cancel := context.WithCancel(r.Context())
	ended := make(chan error, 1)
	go func() { ended <- r.run(ctx) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		expect.NoError(r, <-ended)
	})
	r.Cleanup(r.stop)
	expect.Eventually(r, "serving the autoscaler", func() string { return r.log.String()[before:] })
	r.address = serving.FindStringSubmatch(r.log.String()[before:])[1]
	r.dial(insecure.NewCredentials())
	return r
}

func (r *rig) dial(with credentials.TransportCredentials) {
	conn, err := grpc.NewClient(r.address, grpc.WithTransportCredentials(with))
	expect.NoError(r, err)
	r.Cleanup(func() { _ = conn.Close() })
	r.conn, r.client = conn, pb.NewCloudProviderClient(conn)
}

func tags(cluster, pool string) map[string]string {
	return map[string]string{"k8s-cluster": cluster, "k8s-nodepool": pool}
}

func providerID(server int) string { return fmt.Sprint("cherryservers://", server) }

func (r *rig) grow(by int32) error {
	_, err := r.client.NodeGroupIncreaseSize(r.Context(), &pb.Resize{Id: "gpu", Delta: by})
	return err
}

func (r *rig) remove(providerIDs ...string) error {
	deletion := &pb.Deletion{Id: "gpu"}
	for _, id := range providerIDs {
		deletion.Nodes = append(deletion.Nodes, &pb.Node{ProviderId: id, Name: id})
	}
	_, err := r.client.NodeGroupDeleteNodes(r.Context(), deletion)
	return err
}

func (r *rig) instances(pool string) []*pb.Instance {
	r.Helper()
	all, err := r.client.NodeGroupNodes(r.Context(), &pb.GroupQuery{Id: pool})
	expect.NoError(r, err)
	r.holdsNoSecret(all.String())
	return all.GetInstances()
}

var orderID = regexp.MustCompile(`order-\w+`)

// shows waits until the autoscaler sees the pool gpu like "2: 1001 RUNNING, order CREATING OutOfStock/1", where 2 is its target.
func (r *rig) shows(want string) {
	r.Helper()
	expect.Eventually(r, "{"+want+"}", func() string {
		var texts []string
		for _, instance := range r.instances("gpu") {
			text := fmt.Sprint(orderID.ReplaceAllString(strings.TrimPrefix(instance.GetId(), "cherryservers://"), "order"), " ", instance.GetStatus().GetState())
			if failure := instance.GetStatus().GetFault(); failure != nil {
				text += fmt.Sprint(" ", failure.GetCode(), "/", failure.GetClass())
			}
			texts = append(texts, text)
		}
		target, err := r.client.NodeGroupTargetSize(r.Context(), &pb.GroupQuery{Id: "gpu"})
		expect.NoError(r, err)
		return fmt.Sprintf("{%d: %s}", target.GetSize(), strings.Join(texts, ", "))
	})
}

func (r *rig) requests(kind string) (n int) {
	r.With(func(s *fakecherry.State) { n = s.Requests[kind] })
	return n
}

// idles gives the provider five more rounds in which to do something wrong.
func (r *rig) idles() {
	r.Helper()
	enough := r.requests("list") + 5
	expect.Eventually(r, "true", func() string { return fmt.Sprint(r.requests("list") >= enough) })
}

// cloudHas waits for the states of all servers, in the order of their ids.
func (r *rig) cloudHas(want string) {
	r.Helper()
	expect.Eventually(r, "["+want+"]", func() string {
		var states []string
		r.each(func(server *fakecherry.Server) { states = append(states, server.State) })
		return fmt.Sprint(states)
	})
}

func (r *rig) each(change func(*fakecherry.Server)) {
	r.With(func(s *fakecherry.State) {
		for _, server := range s.Servers {
			change(server)
		}
	})
}

// hideNewServers has no request show those that are ordered from now on, until showServers.
func (r *rig) hideNewServers() {
	r.With(func(s *fakecherry.State) { s.Born = func(server *fakecherry.Server) { server.Unknown = true } })
}

func (r *rig) showServers() { r.each(func(server *fakecherry.Server) { server.Unknown = false }) }
