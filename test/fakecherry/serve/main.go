// Command serve runs the stand-in for Cherry's API on 127.0.0.1:8090, with its limit of four requests a second.
package main

import (
	"encoding/json"
	"log"
	"net/http"

	"github.com/slurmgate/slurmgate/test/fakecherry"
)

func main() {
	cloud := fakecherry.New()
	cloud.With(func(s *fakecherry.State) {
		s.RateLimit, s.Born = 4, func(server *fakecherry.Server) { server.State, server.Status = "active", "deployed" }
	})
	http.Handle("/v1/", cloud)
	// A test polls this path, so that it does not use up the rate limit and get an order throttled.
	http.HandleFunc("GET /servers", func(w http.ResponseWriter, _ *http.Request) {
		cloud.With(func(s *fakecherry.State) { _ = json.NewEncoder(w).Encode(s.Servers) }) // The client may have gone.
	})
	log.Fatal(http.ListenAndServe("127.0.0.1:8090", nil))
}
