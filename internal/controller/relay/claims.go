package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/utils/clock"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/gres"
)

const (
	// A failed look-up is repeated after firstRetry, and then half as often each time, down to once in lastRetry.
	firstRetry, lastRetry = time.Second, 30 * time.Second
	lookUpTimeout         = 10 * time.Second
	// keepLookUp is how long an answer outlasts its last use. An allocation does not change while a Pod holds it.
	keepLookUp = 10 * time.Minute
	// keepClass lets one read of a DeviceClass serve all Pods of a StatefulSet.
	keepClass = 10 * time.Second
)

// errNoClaimsAPI means that the cluster does not serve resource.k8s.io/v1.
var errNoClaimsAPI = errors.New("the relay cannot read resource claims")

// claims looks up what Pods' resource claims hold. It watches nothing, so a cluster without claims pays nothing.
type claims struct {
	client  resourceclient.ResourceV1Interface
	clock   clock.Clock
	lookUps *cache.Expiring
}

type lookUpKey struct {
	pod types.UID
	// named grows as claims are made from their templates, which is worth a new look at once.
	named  int
	asleep bool
}

type lookUp struct {
	claimed gres.Claimed
	err     error
	at      time.Time
	backoff time.Duration
}

// of returns what the Pod's claims hold, or what they ask for while it sleeps; or else an error and when to ask again.
// No change of the Pod makes it ask the API server sooner.
func (c claims) of(ctx context.Context, pod *slurmPod) (_ gres.Claimed, again time.Duration, _ error) {
	named, all := cmp.Or(pod.sleeper, pod.container).ClaimCount()
	if all == 0 {
		return gres.Claimed{}, 0, nil
	}
	key := lookUpKey{pod.UID, named, pod.sleeper != nil}
	cached, known := c.lookUps.Get(key)
	last, _ := cached.(lookUp)
	if !known || last.err != nil && c.clock.Since(last.at) >= last.backoff {
		ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
		defer cancel()
		if key.asleep {
			last.claimed, last.err = pod.sleeper.ReadRequests(ctx, claimReader{c, pod})
		} else {
			last.claimed, last.err = pod.container.ReadClaims(ctx, pod.UID, claimReader{c, pod})
		}
		last.at, last.backoff = c.clock.Now(), min(max(firstRetry, 2*last.backoff), lastRetry)
	}
	c.lookUps.Set(key, last, keepLookUp)
	if last.err != nil {
		again = max(time.Millisecond, last.backoff-c.clock.Since(last.at))
	}
	return last.claimed, again, last.err
}

// claimReader implements gres.ClaimReader and gres.RequestReader.
type claimReader struct {
	claims
	pod *slurmPod
}

func (r claimReader) Claim(ctx context.Context, name string) (*resourcev1.ResourceClaim, error) {
	claim, err := r.client.ResourceClaims(r.pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if isMissing(err, name) {
		return nil, fmt.Errorf("the ResourceClaim %s does not exist", name)
	}
	return claim, withRemedy(err, "get resourceclaims", "slurmgate-relay")
}

// classKey is the name of a DeviceClass among the look-ups.
type classKey string

func (r claimReader) Class(ctx context.Context, name string) (*resourcev1.DeviceClass, error) {
	if class, known := r.lookUps.Get(classKey(name)); known {
		return class.(*resourcev1.DeviceClass), nil
	}
	class, err := r.client.DeviceClasses().Get(ctx, name, metav1.GetOptions{})
	if isMissing(err, name) {
		return nil, fmt.Errorf("the DeviceClass %s does not exist; install its driver", name)
	} else if err == nil {
		r.lookUps.Set(classKey(name), class, keepClass)
	}
	return class, withRemedy(err, "get deviceclasses", "slurmgate-relay-nodes")
}

// isMissing is false for a missing API. That is "not found" too, but not in a reply that names the object.
func isMissing(err error, name string) bool {
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) && namedIn(err) == name
}

func namedIn(err error) string {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Details != nil {
		return status.ErrStatus.Details.Name
	}
	return ""
}

func (r claimReader) Slices(ctx context.Context, driver string) ([]resourcev1.ResourceSlice, error) {
	selector := fields.Set{resourcev1.ResourceSliceSelectorNodeName: r.pod.node, resourcev1.ResourceSliceSelectorDriver: driver}
	list, err := r.client.ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil {
		return nil, withRemedy(err, "list resourceslices", "slurmgate-relay-nodes")
	}
	return list.Items, nil
}

func withRemedy(err error, right, role string) error {
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("the relay cannot read resource claims: its account may not %s; apply this release's ClusterRole %s", right, role)
	case apierrors.IsNotFound(err):
		return fmt.Errorf("%w: the cluster does not serve resource.k8s.io/v1; use Kubernetes 1.34 or later, or set %s: \"false\"", errNoClaimsAPI, annotations.NodeFacts)
	}
	return err
}
