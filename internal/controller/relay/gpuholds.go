package relay

import (
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

const (
	// keepGrant is how long a grant waits for its write to come back to the cache.
	keepGrant = time.Minute
	// recheckHold is how often a worker that waits for another's GPUs looks again.
	recheckHold = 2 * time.Second
)

// holds sees to it that no GPU is declared by two workers, of any namespaces. The first worker keeps its GPUs for as long as its Pod exists.
type holds struct {
	clock clock.PassiveClock
	// stores are complete before any controller starts.
	stores []store[*slurmPod]

	mu sync.Mutex
	// grants are the holds that the caches may not show yet.
	grants map[types.UID]grant
}

type grant struct {
	pods store[*slurmPod]
	// pod is a copy that has the hold.
	pod *slurmPod
	at  time.Time
}

// collision is why a worker cannot declare its GPUs.
type collision struct {
	reason string
	// isWorthWaiting is set if the other worker is about to go, or has taken GPUs that Kubernetes has given to this worker.
	isWorthWaiting bool
}

// holdKeys are those under which the index byHold has a worker.
func holdKeys(pod *slurmPod, hold gres.Hold) []string {
	keys := keysOf(pod.Namespace, hold.Claims())
	if !hold.IsNone() && pod.machine != "" {
		keys = append(keys, pod.machine)
	}
	return keys
}

// take gives a worker its hold, unless that collides with another's.
func (h *holds) take(pods store[*slurmPod], pod *slurmPod, wanted gres.Hold) (_ collision, collides bool) {
	if wanted.IsNone() {
		return collision{}, false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, other := range h.holders(holdKeys(pod, wanted)) {
		if found, collides := collide(pod, wanted, other); collides {
			return found, true
		}
	}
	holder := *pod
	holder.hold = wanted
	h.grants[pod.UID] = grant{pods, &holder, h.clock.Now()}
	return collision{}, false
}

// holders returns the workers that the caches have under the keys, and all that they may lack.
func (h *holds) holders(keys []string) (all []*slurmPod) {
	for uid, g := range h.grants {
		now, exists := g.pods.get(g.pod.Namespace, g.pod.Name)
		if !exists || now.UID != uid || now.hold.Covers(g.pod.hold) || h.clock.Since(g.at) > keepGrant {
			delete(h.grants, uid)
		} else {
			all = append(all, g.pod)
		}
	}
	for _, pods := range h.stores {
		for _, key := range keys {
			name, _ := toolscache.ParseObjectName(key) // holdKeys has written it.
			all = append(all, pods.by(byHold, name.Namespace, name.Name)...)
		}
	}
	return all
}

func collide(pod *slurmPod, wanted gres.Hold, other *slurmPod) (_ collision, collides bool) {
	// A tenant does not learn the names of another's Pods.
	who := "a worker of another namespace"
	if other.Namespace == pod.Namespace {
		who = "the worker " + other.Name
	}
	switch claim := wanted.SharedClaim(other.hold); {
	case other.UID == pod.UID:
	case other.Namespace == pod.Namespace && claim != "":
		return collision{fmt.Sprintf("%s has declared the GPUs of the ResourceClaim %s; give each worker its own from a ResourceClaimTemplate", who, claim), other.terminating}, true
	case pod.machine == "" || other.machine != pod.machine || !wanted.CollidesOnNode(other.hold):
	case wanted.TakesAll():
		return collision{fmt.Sprintf("this worker is privileged and has no GPU limit, and %s has declared GPUs of the Node %s; give this worker a GPU limit", who, pod.machine), other.terminating}, true
	default:
		return collision{fmt.Sprintf("%s is privileged and has no GPU limit, so it has declared all GPUs of the Node %s; give it a GPU limit", who, pod.machine), true}, true
	}
	return collision{}, false
}

// exclusiveFacts returns the annotations of a Pod's facts, without the GPUs that another worker has declared. Or the Pod waits, and is to be looked at again.
func (r *reconciler) exclusiveFacts(pod *slurmPod, host gres.Host, claimed gres.Claimed) (map[string]string, time.Duration) {
	withoutGPUs := func() map[string]string { return pod.newFacts(host.Facts(pod.container.WithoutGPUs(), gres.Claimed{})) }
	if pod.gpusTaken {
		return withoutGPUs(), 0
	}
	facts := host.Facts(pod.container, claimed)
	if pod.role != slurm.Worker {
		return pod.newFacts(facts), 0
	}
	switch found, collides := r.holds.take(r.pods, pod, pod.container.Hold(facts, pod.takesGPUs, claimed)); {
	case !collides:
		return pod.newFacts(facts), 0
	case found.isWorthWaiting:
		return pod.newProblem(found.reason), recheckHold
	default:
		changes := withoutGPUs()
		changes[api.GPUsTakenAnnotation] = found.reason
		return changes, 0
	}
}
