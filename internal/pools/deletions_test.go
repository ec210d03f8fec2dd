package pools_test

import (
	"net/http"
	"testing"
	"time"

	pb "github.com/slurmgate/slurmgate/internal/pools/externalgrpc"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/fakecherry"
)

func (r *rig) poolOf(node *pb.Node) string {
	r.Helper()
	answer, err := r.client.NodeGroupForNode(r.Context(), &pb.NodeQuery{Node: node})
	expect.NoError(r, err)
	return answer.GetGroup().GetId()
}

func TestOnlyAServerWithBothTagsIsAPoolsOrIsDeleted(t *testing.T) {
	r := newRig(t, "")
	ours := providerID(r.Add(tags("lab", "gpu")))
	others := map[string]string{
		providerID(r.Add(tags("lab", "spare"))): "spare", providerID(r.Add(tags("other", "gpu"))): "", providerID(r.Add(tags("lab", "GPU"))): "",
		providerID(r.Add(map[string]string{"k8s-nodepool": "gpu"})): "", providerID(r.Add(nil)): "",
		"": "", "1001": "", "aws://1001": "", ours + "/../1002": "", "cherryservers://order-": "", providerID(99): "",
	}
	r.start().shows("1: 1001 RUNNING")
	for id, pool := range others {
		expect.Equal(t, "the pool of "+id, r.poolOf(&pb.Node{ProviderId: id, Labels: map[string]string{"pool": "gpu"}}), pool)
		expect.ErrorContains(t, r.remove(ours, id), "is no server with the tags k8s-cluster=lab and k8s-nodepool=gpu")
	}
	expect.Equal(t, "the pool of no node", r.poolOf(nil), "")

	master := &pb.Node{ProviderId: ours, Labels: map[string]string{"node-role.kubernetes.io/master": ""}}
	expect.Equal(t, "the pool of a master", r.poolOf(master), "")
	_, err := r.client.NodeGroupDeleteNodes(t.Context(), &pb.Deletion{Id: "gpu", Nodes: []*pb.Node{master}})
	expect.ErrorContains(t, err, "control plane")
	r.idles()
	r.shows("1: 1001 RUNNING")
	expect.Equal(t, "deletions", r.requests("DELETE"), 0)
}

func TestAServerThatLosesItsTagsAfterTheListIsNotDeleted(t *testing.T) {
	r := newRig(t, "")
	r.options.Timing.Fleet.Idle, r.options.Timing.Fleet.Busy = time.Hour, time.Hour
	id := r.Add(tags("lab", "gpu"))
	r.start().Next("GET", func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		next.ServeHTTP(w, request)
		r.each(func(server *fakecherry.Server) { server.Tags = tags("other", "gpu") })
	})
	expect.NoError(t, r.remove(providerID(id)))
	expect.Eventually(t, "no longer has the pool's tags", r.log.String)
	expect.Equal(t, "deletions", r.requests("DELETE"), 0)
}

func TestADeletionOutlastsAnOutageAndARefusedOneCountsAgain(t *testing.T) {
	r := newRig(t, "")
	id := providerID(r.Add(tags("lab", "gpu")))
	r.start().Next("DELETE", fakecherry.Refuse(403, "The server is locked"))
	expect.NoError(t, r.remove(id))
	expect.Eventually(t, "The server is locked", r.log.String)
	r.shows("1: 1001 RUNNING")

	for range 12 {
		r.Next("DELETE", fakecherry.Refuse(503, ""))
	}
	expect.NoError(t, r.remove(id))
	r.cloudHas("terminating")
}

func TestAStateThatIsNotKnownIsNoFailure(t *testing.T) {
	r := newRig(t, "")
	r.Add(tags("lab", "gpu"))
	r.each(func(server *fakecherry.Server) { server.State = "maintenance" })
	r.start().shows("1: 1001 RUNNING")
}
