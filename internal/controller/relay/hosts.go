package relay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	coreapply "k8s.io/client-go/applyconfigurations/core/v1"
	discoveryapply "k8s.io/client-go/applyconfigurations/discovery/v1"
	metaapply "k8s.io/client-go/applyconfigurations/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	discoveryclient "k8s.io/client-go/kubernetes/typed/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

const (
	// An EndpointSlice takes 1,000 endpoints, and a Pod's slice follows from its name. So a namespace has room for about 14,000 names.
	hostSlices, hostsInSlice = 16, 1000
	// gatherHostsFor lets one write serve many Pods. It is less than a Pod takes from getting its address to starting Slurm.
	gatherHostsFor = 300 * time.Millisecond
	// repairHostsAfter is how soon objects come back that somebody has deleted.
	repairHostsAfter = 5 * time.Minute
	hostsManager     = "slurmgate-relay"
)

// hostOf returns the name and the addresses by which the other Slurm Pods are to find a Pod. One on the host's network has its Node's name.
func hostOf(pod *corev1.Pod) (name string, addresses []string) {
	if name = pod.Spec.Hostname; name == "" {
		// The kubelet cuts a long name in the same way.
		name = strings.TrimRight(fmt.Sprintf("%.63s", slurm.ShortName(pod.Name)), "-")
	}
	if pod.Spec.HostNetwork || len(pod.Status.PodIPs) == 0 || len(validation.IsDNS1123Label(name)) > 0 {
		return "", nil
	}
	for _, address := range pod.Status.PodIPs {
		addresses = append(addresses, address.IP)
	}
	return name, addresses
}

// hosts gives every Slurm Pod of a namespace a name in one headless Service, whatever its workload is.
// Kubernetes itself names only the Pods of a StatefulSet, each in the Service of its own StatefulSet.
type hosts struct {
	pods     store[*slurmPod]
	services coreclient.ServicesGetter
	slices   discoveryclient.EndpointSlicesGetter
	election *election
	// written has a *writtenHosts for each namespace.
	written sync.Map
}

type writtenHosts struct {
	since   time.Time
	service types.UID
	// digests are by the name of a slice.
	digests map[string]uint64
}

func addHosts(mgr manager.Manager, pods store[*slurmPod], election *election) error {
	core, coreErr := coreclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	discovery, err := discoveryclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err := errors.Join(coreErr, err); err != nil {
		return err
	}
	h := &hosts{pods: pods, services: core, slices: discovery, election: election}
	changed := func(object client.Object, q queue) {
		if object.(*slurmPod).hostname != "" {
			q.AddAfter(hostsRequest(object.GetNamespace()), gatherHostsFor)
		}
	}
	events := handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { changed(e.Object, q) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { changed(e.Object, q) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			if !slices.Equal(e.ObjectOld.(*slurmPod).addresses, e.ObjectNew.(*slurmPod).addresses) {
				changed(e.ObjectOld, q)
				changed(e.ObjectNew, q)
			}
		},
	}
	options := kube.ControllerOptions()
	options.MaxConcurrentReconciles = copiers
	return builder.ControllerManagedBy(mgr).Named("hosts").WithOptions(options).
		WatchesRawSource(pods.awaited(events, predicate.NewPredicateFuncs(func(client.Object) bool { return election.mayWrite() }))).
		WatchesRawSource(source.Channel(election.subscribe(), handler.EnqueueRequestsFromMapFunc(h.startOver))).
		Complete(h)
}

func hostsRequest(namespace string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Namespace: namespace, Name: api.HostsService}}
}

func (h *hosts) startOver(context.Context, client.Object) (requests []reconcile.Request) {
	h.written.Clear()
	for _, namespace := range h.pods.GetIndexer().ListIndexFuncValues(byNamespace) {
		requests = append(requests, hostsRequest(namespace))
	}
	return requests
}

// Reconcile writes the slices of a namespace that have changed.
func (h *hosts) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if !h.election.mayWrite() {
		return reconcile.Result{}, nil
	}
	namespace := request.Namespace
	wanted := hostSlicesOf(h.pods.by(byNamespace, "", namespace))
	if len(wanted) == 0 {
		// Kubernetes then deletes the slices.
		h.written.Delete(namespace)
		return reconcile.Result{}, client.IgnoreNotFound(h.services.Services(namespace).Delete(ctx, api.HostsService, metav1.DeleteOptions{}))
	}
	err := h.write(ctx, namespace, wanted)
	if err != nil {
		h.written.Delete(namespace)
	}
	if err == nil || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return reconcile.Result{RequeueAfter: repairHostsAfter}, nil
	}
	return reconcile.Result{}, err
}

func (h *hosts) write(ctx context.Context, namespace string, wanted map[string][]host) error {
	written, err := h.recall(ctx, namespace)
	if err != nil {
		return err
	}
	server := h.slices.EndpointSlices(namespace)
	for name, members := range wanted {
		if now := digest([]string{fmt.Sprint(members)}); written.digests[name] != now {
			if _, err := server.Apply(ctx, sliceOf(namespace, name, members, written.service), metav1.ApplyOptions{FieldManager: hostsManager, Force: true}); err != nil {
				return err
			}
			written.digests[name] = now
		}
	}
	for name := range written.digests {
		if wanted[name] == nil {
			if err := server.Delete(ctx, name, metav1.DeleteOptions{}); client.IgnoreNotFound(err) != nil {
				return err
			}
			delete(written.digests, name)
		}
	}
	return nil
}

// recall returns what this replica has written. If that is long ago, it makes the Service and lists the slices instead.
func (h *hosts) recall(ctx context.Context, namespace string) (*writtenHosts, error) {
	if known, ok := h.written.Load(namespace); ok && time.Since(known.(*writtenHosts).since) < repairHostsAfter {
		return known.(*writtenHosts), nil
	}
	headless := coreapply.Service(api.HostsService, namespace).WithSpec(coreapply.ServiceSpec().WithClusterIP(corev1.ClusterIPNone))
	service, err := h.services.Services(namespace).Apply(ctx, headless, metav1.ApplyOptions{FieldManager: hostsManager, Force: true})
	if err != nil {
		return nil, err
	}
	existing, err := h.slices.EndpointSlices(namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelManagedBy + "=" + hostsManager})
	if err != nil {
		return nil, err
	}
	written := &writtenHosts{time.Now(), service.UID, map[string]uint64{}}
	for _, slice := range existing.Items {
		var members []host
		for _, e := range slice.Endpoints {
			if e.Hostname != nil && len(e.Addresses) > 0 && metav1.IsControlledBy(&slice, service) {
				members = append(members, host{*e.Hostname, e.Addresses[0]})
			}
		}
		written.digests[slice.Name] = digest([]string{fmt.Sprint(members)})
	}
	h.written.Store(namespace, written)
	return written, nil
}

type host struct{ name, address string }

func (h host) family() discoveryv1.AddressType {
	if strings.Contains(h.address, ":") {
		return discoveryv1.AddressTypeIPv6
	}
	return discoveryv1.AddressTypeIPv4
}

// hostSlicesOf returns the members of each slice, in order. Of two Pods with one hostname, the older keeps it, as it does in Slurm.
func hostSlicesOf(pods []*slurmPod) map[string][]host {
	byName := map[string]*slurmPod{}
	for _, pod := range pods {
		if other := byName[pod.hostname]; other == nil || pod.CreationTimestamp.Before(&other.CreationTimestamp) || pod.CreationTimestamp.Equal(&other.CreationTimestamp) && pod.Name < other.Name {
			byName[pod.hostname] = pod
		}
	}
	all := map[string][]host{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		for _, address := range byName[name].addresses {
			member := host{name, address}
			if slice := fmt.Sprintf("%s-%s-%x", api.HostsService, strings.ToLower(string(member.family())), digest([]string{name})%hostSlices); len(all[slice]) < hostsInSlice {
				all[slice] = append(all[slice], member)
			}
		}
	}
	return all
}

func sliceOf(namespace, name string, members []host, service types.UID) *discoveryapply.EndpointSliceApplyConfiguration {
	slice := discoveryapply.EndpointSlice(name, namespace).WithAddressType(members[0].family()).
		// The last label spares every kube-proxy these slices.
		WithLabels(map[string]string{discoveryv1.LabelServiceName: api.HostsService, discoveryv1.LabelManagedBy: hostsManager, corev1.IsHeadlessService: ""}).
		WithOwnerReferences(metaapply.OwnerReference().WithAPIVersion("v1").WithKind("Service").WithName(api.HostsService).WithUID(service).WithController(true))
	for _, member := range members {
		slice.WithEndpoints(discoveryapply.Endpoint().WithHostname(member.name).WithAddresses(member.address).WithConditions(discoveryapply.EndpointConditions().WithReady(true)))
	}
	return slice
}
