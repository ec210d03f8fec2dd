package rest_test

import (
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/rest"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/slurmconfs"
)

// standIn answers in the shapes of one API version, as Slurm's source has them.
// The end-to-end tests use real servers of v0.0.38 and v0.0.42.
type standIn struct {
	version  atomic.Int64
	token    string
	requests atomic.Int64
}

func newStandIn(version int64, token string) *standIn {
	s := &standIn{token: token}
	s.version.Store(version)
	return s
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.requests.Add(1)
	version := s.version.Load()
	resource, served := strings.CutPrefix(r.URL.Path, fmt.Sprintf("/slurm/v0.0.%d/", version))
	switch {
	case !served:
		http.NotFound(w, r)
	case r.Header.Get("X-SLURM-USER-TOKEN") != s.token || r.Header.Get("Authorization") != "":
		w.WriteHeader(http.StatusNetworkAuthenticationRequired)
	case version >= 40 && resource == "partitions" && r.URL.Query().Get("flags") != "ALL":
		fmt.Fprint(w, `{"partitions":[]}`) // The partition is hidden.
	case resource == "nodes" && r.URL.RawQuery != "":
		fmt.Fprint(w, `{"nodes":[]}`) // A flag would replace the default ones.
	case version == 38 && resource == "partitions":
		fmt.Fprint(w, `{"meta":{"Slurm":{"version":{"major":22}}},"errors":[],"partitions":[{"name":"gpu","nodes":"g[1-2]","state":"UP"}]}`)
	case version == 38:
		fmt.Fprint(w, `{"nodes":[{"name":"g1","hostname":"h1","address":"10.0.0.1","state":"idle","state_flags":["DYNAMIC_NORM"]}]}`)
	case resource == "partitions":
		fmt.Fprint(w, `{"meta":{"slurm":{"cluster":"Lab"}},"partitions":[{"name":"gpu","nodes":{"configured":"g[1-2]","total":2},"node_sets":"gpus"}]}`)
	default:
		fmt.Fprint(w, `{"nodes":[{"name":"g1","hostname":"h1","address":"10.0.0.1","state":["IDLE","DYNAMIC_NORM"]}],"warnings":[{"description":"x"}]}`)
	}
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// fetcher returns a function that gives each snapshot, or its error, as text.
func fetcher(t *testing.T, options rest.Options) func() string {
	client, err := rest.NewClient(options)
	expect.NoError(t, err)
	return func() string {
		snapshot, err := client.Fetch(t.Context())
		if err != nil {
			return "error: " + err.Error()
		}
		text := fmt.Sprintf("%q %v %v", snapshot.Cluster, snapshot.NodeSets, snapshot.Dynamic)
		for _, partition := range snapshot.Partitions {
			for _, member := range partition.Members {
				node := snapshot.Nodes[member]
				text += fmt.Sprintf(" %s:%s,%s,%s,%v", partition.Name, node.Name, node.Hostname, node.Address, node.Is(slurm.Dynamic))
			}
		}
		return text
	}
}

const (
	layout  = "true gpu:g1,h1,10.0.0.1,true gpu:g2,,,false"
	current = `"lab" map[gpu:gpus] ` + layout
)

func TestTheVersionIsNegotiatedOnceAndAgainAfterAnUpgrade(t *testing.T) {
	server := newStandIn(38, "")
	fetch := fetcher(t, rest.Options{Endpoint: serve(t, server) + "/"})
	expect.Equal(t, "v0.0.38", fetch(), `"" map[] `+layout)
	for version := int64(39); version <= 45; version++ {
		server.version.Store(version)
		expect.Equal(t, fmt.Sprint(version), fetch(), current)
		server.requests.Store(0)
		fetch()
		expect.Equal(t, "requests", server.requests.Load(), 2)
	}
	server.version.Store(37)
	expect.Contains(t, fetch(), "none of the API versions v0.0.38 to v0.0.45")
}

func TestTheTokenIsReadAnewAndNeverShown(t *testing.T) {
	file := t.TempDir() + "/token"
	fetch := fetcher(t, rest.Options{Endpoint: serve(t, newStandIn(42, "a.b.c")), TokenFile: file})
	expect.Contains(t, fetch(), "no such file")
	for content, want := range map[string]string{
		"a.b.c": current, "\ufeffa.b.c\r\n": current, "\xff\xfea\x00.\x00b\x00.\x00c\x00": current, "SLURM_JWT=a.b.c\n": current, `export SLURM_JWT="a.b.c"`: current,
		"secret": "511 Network Authentication Required; the token is wrong or has expired", "secret\nsecret": "does not hold one token", "\n": "does not hold one token",
	} {
		expect.WriteFile(t, file, content)
		got := fetch()
		expect.Contains(t, got, want)
		expect.Equal(t, got+" shows the token", strings.Contains(got, "secret"), false)
	}
}

func TestTLSWithAPrivateCA(t *testing.T) {
	server, ca := httptest.NewTLSServer(newStandIn(44, "")), t.TempDir()+"/ca.crt"
	defer server.Close()
	expect.Contains(t, fetcher(t, rest.Options{Endpoint: server.URL})(), "unknown authority")
	fetch := fetcher(t, rest.Options{Endpoint: server.URL, CAFile: ca})
	expect.WriteFile(t, ca, "text")
	expect.Contains(t, fetch(), "holds no certificate")
	expect.WriteFile(t, ca, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	expect.Equal(t, "with the CA", fetch(), current)
}

func TestASocket(t *testing.T) {
	// A socket's path is short, and a test's own directory may not be.
	dir, err := os.MkdirTemp("", "") //nolint:usetesting // See above.
	expect.NoError(t, err)
	defer os.RemoveAll(dir)
	server := httptest.NewUnstartedServer(newStandIn(40, ""))
	expect.NoError(t, server.Listener.Close())
	server.Listener, err = net.Listen("unix", dir+"/s")
	expect.NoError(t, err)
	server.Start()
	defer server.Close()
	expect.Equal(t, "the snapshot", fetcher(t, rest.Options{Sock: "unix:" + dir + "/s"})(), current)
}

func TestNonsenseIsAnError(t *testing.T) {
	for body, want := range map[string]string{
		"":                                 "not slurmrestd's",
		"<html>Welcome</html>":             "not slurmrestd's",
		"null":                             "not slurmrestd's",
		`{"status":"ok"}`:                  "lacks the list",
		`{"partitions":[]}`:                "lacks the list",
		`{"partitions":{},"nodes":[]}`:     "not slurmrestd's",
		`{"partitions":[{"name":"a"},{"na`: "not slurmrestd's",
		`{"partitions":[{}],"nodes":[]}`:   "a partition has no name",
		`{"partitions":[{"name":"a","nodes":"n[1-"}],"nodes":[]}`:           `the nodes of the partition "a"`,
		`{"partitions":[],"nodes":[],"errors":[{"description":"no ctld"}]}`: "slurmrestd says: no ctld",
	} {
		endpoint := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }))
		expect.Contains(t, fetcher(t, rest.Options{Endpoint: endpoint})(), "error: ", want)
	}
}

func TestAnAnswerPastALimitIsRefused(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	for name, c := range map[string]struct{ partitions, nodes, want string }{
		"partitions":     {slurmconfs.Repeat(1000, `{"name":"p%d"},`), "", "more than 1,000 partitions"},
		"listed nodes":   {`{"name":"p","nodes":"a[0-999]b[0-999]"},`, "", "more than 65,536 nodes"},
		"nodes":          {"", slurmconfs.Repeat(slurm.MaxNodes, `{"name":"n%d"},`), "more than 65,536 nodes"},
		"members":        {slurmconfs.Repeat(50, `{"name":"p%d","nodes":"`+long[:250]+`[1-60000]"},`), "", "over 10,000,000 members"},
		"long addresses": {"", slurmconfs.Repeat(17, `{"name":"n%d","address":"`+long+`"},`), "more than 16 MiB"},
		"long NodeSets":  {slurmconfs.Repeat(17, `{"name":"p%d","node_sets":"`+long+`"},`), "", "more than 16 MiB"},
		"one large node": {"", `{"comment":"` + long + long + `"},`, "2 MiB for one node"},
	} {
		t.Run(name, func(t *testing.T) {
			endpoint := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				list := path.Base(r.URL.Path)
				fmt.Fprintf(w, `{%q:[%s{"name":"last"}]}`, list, map[string]string{"partitions": c.partitions, "nodes": c.nodes}[list])
			}))
			expect.Contains(t, fetcher(t, rest.Options{Endpoint: endpoint})(), "error: ", c.want)
		})
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	other := newStandIn(45, "")
	endpoint := serve(t, http.RedirectHandler(serve(t, other), http.StatusFound))
	expect.Contains(t, fetcher(t, rest.Options{Endpoint: endpoint})(), "302 Found")
	expect.Equal(t, "requests elsewhere", other.requests.Load(), 0)
}

func TestOptionsThatCannotWork(t *testing.T) {
	for options, want := range map[rest.Options]string{
		{TokenFile: "t"}:                      "give one of them",
		{Endpoint: "http://a", Sock: "/s"}:    "give one of them",
		{Endpoint: "slurmrestd:6820"}:         "write it like https://",
		{Endpoint: "http://root:x@a"}:         "holds a user",
		{Endpoint: "http://a", CAFile: "/ca"}: "begins with https://",
	} {
		_, err := rest.NewClient(options)
		expect.ErrorContains(t, err, want)
	}
}
