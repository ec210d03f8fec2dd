package gres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// maxClaims bounds the requests to the API server for one container.
const maxClaims = 64

// claimUse is a container's use of a ResourceClaim, or of one of its requests.
type claimUse struct {
	// claim is empty until it has been made from the template of the Pod's entry.
	entry, claim, request string
	// resource is set if the claim serves that limit of the container.
	resource corev1.ResourceName
	// named is set if the Pod names the claim, as other Pods can too.
	named bool
}

// claimUses returns at most one more than maxClaims.
func claimUses(pod *corev1.Pod, container *corev1.Container) (uses []claimUse) {
	for _, wanted := range container.Resources.Claims[:min(len(container.Resources.Claims), maxClaims+1)] {
		if claim, needed := claimOf(pod, wanted.Name); needed {
			uses = append(uses, claimUse{entry: wanted.Name, claim: claim, request: wanted.Request, named: isNamed(pod, wanted.Name)})
		}
	}
	if status := pod.Status.ExtendedResourceClaimStatus; status != nil {
		for _, mapping := range status.RequestMappings {
			if mapping.ContainerName == container.Name && len(uses) <= maxClaims {
				uses = append(uses, claimUse{claim: status.ResourceClaimName, request: mapping.RequestName, resource: corev1.ResourceName(mapping.ResourceName)})
			}
		}
	}
	return uses
}

func isNamed(pod *corev1.Pod, entry string) bool {
	return slices.ContainsFunc(pod.Spec.ResourceClaims, func(c corev1.PodResourceClaim) bool { return c.Name == entry && c.ResourceClaimName != nil })
}

// claimOf returns the name of the ResourceClaim behind an entry of the Pod's resourceClaims.
func claimOf(pod *corev1.Pod, entry string) (name string, needed bool) {
	for _, claim := range pod.Spec.ResourceClaims {
		if claim.Name == entry && claim.ResourceClaimName != nil {
			return *claim.ResourceClaimName, true
		}
	}
	for _, status := range pod.Status.ResourceClaimStatuses {
		if status.Name == entry {
			return *cmp.Or(status.ResourceClaimName, new("")), status.ResourceClaimName != nil
		}
	}
	return "", true
}

// ClaimCount returns how many of the container's claims and requests have a ResourceClaim by now, and how many there are.
func (c *Container) ClaimCount() (named, all int) {
	for _, use := range c.claims {
		if use.claim != "" {
			named++
		}
	}
	return named, len(c.claims)
}

// Claimed is what a container's resource claims hold. The zero value is nothing.
type Claimed struct {
	gpus []allocation
	// gpuClaims are the names of the claims that have the GPUs.
	gpuClaims []string
	// resources are the limits that a claim serves, which must not count twice.
	resources []corev1.ResourceName
	// otherGPUs is set by a device of an unknown GPU driver, and notForJobs by a GPU for monitoring or for a virtual machine.
	otherGPUs, notForJobs bool
}

// add counts the GPUs of a claim.
func (c *Claimed) add(claim string, more allocation) {
	if !slices.Contains(c.gpuClaims, claim) {
		c.gpuClaims = append(c.gpuClaims, claim)
	}
	if i := slices.IndexFunc(c.gpus, func(a allocation) bool { return a.gpuKind == more.gpuKind && a.shared == more.shared }); i >= 0 {
		c.gpus[i].units, c.gpus[i].devices = c.gpus[i].units+more.units, c.gpus[i].devices+more.devices
	} else {
		c.gpus = append(c.gpus, more)
	}
}

// claimNames returns the container's ResourceClaims, each once.
func (c *Container) claimNames() (names []string, _ error) {
	if len(c.claims) > maxClaims {
		return nil, fmt.Errorf("the container uses more than %d resource claims; put several requests in one claim", maxClaims)
	}
	for _, use := range c.claims {
		if use.claim == "" {
			return nil, fmt.Errorf("no ResourceClaim has been made for %s yet; check that its ResourceClaimTemplate exists", use.entry)
		}
		if !slices.Contains(names, use.claim) {
			names = append(names, use.claim)
		}
	}
	return names, nil
}

// ClaimReader reads the objects of Dynamic Resource Allocation for one Pod.
type ClaimReader interface {
	// Claim returns a ResourceClaim of the Pod's namespace.
	Claim(ctx context.Context, name string) (*resourcev1.ResourceClaim, error)
	// Slices returns a driver's ResourceSlices on the Pod's Node.
	Slices(ctx context.Context, driver string) ([]resourcev1.ResourceSlice, error)
}

// ReadClaims follows the container's claims to their devices. It reads each claim, and each driver's slices, once.
func (c *Container) ReadClaims(ctx context.Context, pod types.UID, reader ClaimReader) (Claimed, error) {
	names, err := c.claimNames()
	if err != nil {
		return Claimed{}, err
	}
	tally := claimTally{reader: reader, slices: map[string][]resourcev1.ResourceSlice{}, seen: sets.New[[3]string]()}
	for _, use := range c.claims {
		if use.resource != "" {
			tally.resources = append(tally.resources, use.resource)
		}
	}
	for _, name := range names {
		claim, err := reader.Claim(ctx, name)
		if err != nil {
			return Claimed{}, err
		}
		if !isHeldFor(claim, pod) {
			return Claimed{}, fmt.Errorf("the ResourceClaim %s is not allocated for this Pod; the scheduler does that, so do not set nodeName", claim.Name)
		}
		for _, result := range claim.Status.Allocation.Devices.Results {
			if !c.uses(claim.Name, result.Request) {
				continue
			}
			if err := tally.count(ctx, claim, result); err != nil {
				return Claimed{}, err
			}
		}
	}
	return tally.Claimed, nil
}

// isHeldFor reports whether the allocation is final for the Pod. A reservation for a group of Pods does not name them.
func isHeldFor(claim *resourcev1.ResourceClaim, pod types.UID) bool {
	return claim.Status.Allocation != nil && slices.ContainsFunc(claim.Status.ReservedFor, func(r resourcev1.ResourceClaimConsumerReference) bool {
		return r.UID == pod || r.Resource != "pods"
	})
}

// uses reports whether the container gets a result. For one of a request's alternatives, that names REQUEST/ALTERNATIVE.
func (c *Container) uses(claim, request string) bool {
	main, _, _ := strings.Cut(request, "/")
	return slices.ContainsFunc(c.claims, func(use claimUse) bool {
		return use.claim == claim && (use.request == "" || use.request == main)
	})
}

type claimTally struct {
	Claimed
	reader ClaimReader
	slices map[string][]resourcev1.ResourceSlice
	// seen has each device's driver, pool and name: several results may be shares of one.
	seen sets.Set[[3]string]
}

func (t *claimTally) count(ctx context.Context, claim *resourcev1.ResourceClaim, result resourcev1.DeviceRequestAllocationResult) (err error) {
	describe, known := gpuDrivers[result.Driver]
	if !known {
		t.otherGPUs = t.otherGPUs || strings.Contains(result.Driver, "gpu")
		return nil
	}
	// Intel's driver binds a device to VFIO only as it prepares it, so the class is all that tells.
	if result.AdminAccess != nil && *result.AdminAccess || strings.Contains(classOf(claim, result.Request), "vfio") {
		t.notForJobs = true
		return nil
	}
	if _, read := t.slices[result.Driver]; !read {
		if t.slices[result.Driver], err = t.reader.Slices(ctx, result.Driver); err != nil {
			return err
		}
	}
	device := findDevice(t.slices[result.Driver], result)
	if device == nil {
		return fmt.Errorf("the device %s of the ResourceClaim %s is in no ResourceSlice of this node; check that the driver %s runs there", result.Device, claim.Name, result.Driver)
	}
	kind, isGPU := describe(attributes{result.Driver, device})
	if !isGPU {
		t.notForJobs = true
		return nil
	}
	unit := allocation{gpuKind: kind, units: 1, shared: result.ShareID != nil}
	if id := [3]string{result.Driver, result.Pool, result.Device}; !t.seen.Has(id) {
		t.seen.Insert(id)
		unit.devices = 1
	}
	t.add(claim.Name, unit)
	return nil
}

// classOf returns the DeviceClass of a result's request.
func classOf(claim *resourcev1.ResourceClaim, name string) string {
	for _, request := range claim.Spec.Devices.Requests {
		if request.Name == name && request.Exactly != nil {
			return request.Exactly.DeviceClassName
		}
		for _, alternative := range request.FirstAvailable {
			if request.Name+"/"+alternative.Name == name {
				return alternative.DeviceClassName
			}
		}
	}
	return ""
}

// findDevice looks in the newest generation of the result's pool, since older slices may describe other devices.
func findDevice(all []resourcev1.ResourceSlice, result resourcev1.DeviceRequestAllocationResult) (device *resourcev1.Device) {
	newest := int64(-1)
	for _, slice := range all {
		pool := slice.Spec.Pool
		if pool.Name != result.Pool || pool.Generation < newest {
			continue
		}
		if pool.Generation > newest {
			newest, device = pool.Generation, nil
		}
		if i := slices.IndexFunc(slice.Spec.Devices, func(d resourcev1.Device) bool { return d.Name == result.Device }); i >= 0 {
			device = &slice.Spec.Devices[i]
		}
	}
	return device
}
