// Package fakecherry stands in for Cherry Servers' API, after the shapes that
// its clients use. It keeps servers and stock, and can be made to misbehave.
package fakecherry

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

// What the stand-in knows, and what it tells of each server.
const (
	Token    = "cherry-key-5e1f0c77d2a94b38"
	Project  = 4711
	Plan     = "gpu-2xa100"
	Region   = "LT-Siauliai"
	Image    = "ubuntu_24_04_64bit"
	Password = "root-pw-93c1b7e05a"
)

// Order is the body of a request for a server. It is strict, so that a client's wrong key or type shows.
type Order struct {
	Project     int               `json:"project_id"`
	Plan        string            `json:"plan"`
	Region      string            `json:"region"`
	Image       string            `json:"image"`
	Hostname    string            `json:"hostname"`
	SSHKeys     []int             `json:"ssh_keys"`
	UserData    []byte            `json:"user_data"`
	Tags        map[string]string `json:"tags"`
	Spot        bool              `json:"spot_market"`
	PartitionGB int               `json:"os_partition_size"`
}

// Server is one that was ordered. The real API does not give the Order back.
type Server struct {
	ID       int               `json:"id"`
	Hostname string            `json:"hostname"`
	State    string            `json:"state"`
	Status   string            `json:"status"`
	Tags     map[string]string `json:"tags"`
	Password string            `json:"password"`
	Order    Order             `json:"stand_in_order"`
	// Unlisted keeps it out of the list, and Unknown from being read at all.
	Unlisted, Unknown bool `json:"-"`
}

// State is all that a test may read or change.
type State struct {
	Servers     []*Server
	Stock, Spot int
	// PageLimit is the most servers in one reply.
	PageLimit int
	// RateLimit is the most requests in one second; zero for any number.
	RateLimit int
	// Born is called for each new server.
	Born func(*Server)

	// Requests counts them by method, and under "list". Throttled are those over the RateLimit.
	Requests  map[string]int
	Throttled int
}

// Cloud is the API, under /v1/.
type Cloud struct {
	mux *http.ServeMux

	mu       sync.Mutex
	state    State
	lastID   int
	recent   []time.Time
	failures map[string][]Failure
}

// New returns a Cloud with no servers.
func New() *Cloud {
	c := &Cloud{mux: http.NewServeMux(), lastID: 1000, failures: map[string][]Failure{}}
	c.state = State{Stock: 100, Spot: 100, PageLimit: 3, Born: func(*Server) {}, Requests: map[string]int{}}
	servers := fmt.Sprintf("/v1/projects/%d/servers", Project)
	for pattern, handle := range map[string]http.HandlerFunc{
		"GET /v1/plans/" + Plan: c.plan, "GET " + servers: c.list, "POST " + servers: c.create,
		"GET /v1/servers/{id}": c.one, "DELETE /v1/servers/{id}": c.one,
		"/": func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusNotFound, "Not found") },
	} {
		c.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { c.With(func(*State) { handle(w, r) }) })
	}
	return c
}

// With calls look while no request is served.
func (c *Cloud) With(look func(*State)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	look(&c.state)
}

// Add makes a running server that nobody ordered, and returns its id.
func (c *Cloud) Add(tags map[string]string) (id int) {
	c.With(func(*State) {
		server := c.add(Order{Tags: tags})
		id, server.State, server.Status = server.ID, "active", "deployed"
	})
	return id
}

func (c *Cloud) add(order Order) *Server {
	c.lastID++
	server := &Server{ID: c.lastID, Hostname: order.Hostname, State: "provisioning", Status: "deploying", Tags: order.Tags, Password: Password, Order: order}
	c.state.Servers = append(c.state.Servers, server)
	return server
}

func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var failure Failure
	c.With(func(s *State) {
		s.Requests[r.Method]++
		c.recent = append(slices.DeleteFunc(c.recent, func(t time.Time) bool { return time.Since(t) > time.Second }), time.Now())
		if next := c.failures[r.Method]; s.RateLimit > 0 && len(c.recent) > s.RateLimit {
			s.Throttled++
			failure = Refuse(http.StatusTooManyRequests, "Too many requests")
		} else if r.Header.Get("Authorization") != "Bearer "+Token {
			failure = Refuse(http.StatusUnauthorized, "Bad credentials: "+r.Header.Get("Authorization"))
		} else if len(next) > 0 {
			failure, c.failures[r.Method] = next[0], next[1:]
		}
	})
	if failure == nil {
		c.mux.ServeHTTP(w, r)
	} else {
		failure(w, r, c.mux)
	}
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The client may have gone.
}

func refuse(w http.ResponseWriter, status int, message string) {
	reply(w, status, struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	}{status, message})
}

func (c *Cloud) plan(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, json.RawMessage(fmt.Sprintf(`{"id": 861, "name": "2x A100", "slug": %q, "type": "baremetal",
		"specs": {"cpus": {"count": 1, "cores": 32, "frequency": 2.8, "unit": "GHz"}, "memory": {"count": 8, "total": 256, "unit": "GB"},
			"storage": [{"count": 2, "name": "NVMe 1.92TB", "size": 1.92, "unit": "TB"}], "nics": {"name": "3Gbps"}},
		"softwares": [{"image": {"name": "Ubuntu 24.04", "slug": %q}}],
		"available_regions": [{"id": 2, "slug": "NL-Amsterdam", "stock_qty": 0}, {"id": 1, "slug": %q, "stock_qty": %d, "spot_qty": %d}]}`,
		Plan, Image, Region, c.state.Stock, c.state.Spot)))
}

func (c *Cloud) list(w http.ResponseWriter, r *http.Request) {
	listed := slices.DeleteFunc(append([]*Server{}, c.state.Servers...), func(s *Server) bool { return s.Unlisted || s.Unknown })
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	offset, _ := strconv.Atoi(r.FormValue("offset"))
	if offset == 0 {
		c.state.Requests["list"]++
	}
	w.Header().Set("X-Total-Count", strconv.Itoa(len(listed)))
	listed = listed[min(offset, len(listed)):]
	reply(w, http.StatusOK, listed[:min(len(listed), limit, c.state.PageLimit)])
}

func (c *Cloud) create(w http.ResponseWriter, r *http.Request) {
	var order Order
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err, stock := decoder.Decode(&order), &c.state.Stock
	if order.Spot {
		stock = &c.state.Spot
	}
	switch {
	case err != nil || order.Plan != Plan || order.Region != Region || order.Project != Project:
		refuse(w, http.StatusBadRequest, "Invalid order")
	case *stock <= 0:
		refuse(w, http.StatusBadRequest, "The plan is out of stock")
	default:
		*stock--
		server := c.add(order)
		c.state.Born(server)
		reply(w, http.StatusCreated, server)
	}
}

// one keeps a deleted server readable, as the real API does for a while.
func (c *Cloud) one(w http.ResponseWriter, r *http.Request) {
	switch i := slices.IndexFunc(c.state.Servers, func(s *Server) bool { return strconv.Itoa(s.ID) == r.PathValue("id") && !s.Unknown }); {
	case i < 0:
		refuse(w, http.StatusNotFound, "Not found")
	case r.Method == http.MethodDelete:
		c.state.Servers[i].State = "terminating"
		w.WriteHeader(http.StatusNoContent)
	default:
		reply(w, http.StatusOK, c.state.Servers[i])
	}
}
