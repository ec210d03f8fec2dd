// Command serve runs the stand-in for Cherry's API on 127.0.0.1:8090, with its limit of four requests a second.
package main

import (
	"log"
	"net/http"

	"github.com/slurmgate/slurmgate/test/fakecherry"
)

func main() {
	cloud := fakecherry.New()
	cloud.With(func(s *fakecherry.State) {
		s.RateLimit, s.Born = 4, func(server *fakecherry.Server) { server.State, server.Status = "active", "deployed" }
	})
	log.Fatal(http.ListenAndServe("127.0.0.1:8090", cloud))
}
