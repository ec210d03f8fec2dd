package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"

	"gopkg.in/gcfg.v1/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/slurmgate/slurmgate/internal/pools/machine"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// The labels of Cluster Autoscaler's own Cherry provider.
const (
	PoolLabel = "pool"
	GPULabel  = "cherryservers.com/gpu"
)

// StartupTaint has the prefix by which the autoscaler knows that a node is still starting.
const StartupTaint = "startup-taint.cluster-autoscaler.kubernetes.io/slurmgate"

// Pool is one kind of server.
type Pool struct {
	Size
	machine.Machine
	Cluster, Region, Plan, Image string
	SSHKeys                      []int
	// PartitionGB is the size of the system's partition; zero for the whole disk.
	PartitionGB int
	Spot        bool
	// Overrides replace the plan's figures.
	Overrides corev1.ResourceList
	// UserData is the rendered cloud-init. It holds the bootstrap token.
	UserData string

	// hostname is nil for the default pattern.
	hostname *template.Template
}

func (l *loader) readPool(size Size, s *section) (*Pool, error) {
	p := &Pool{Size: size, Cluster: cmp.Or(s.ClusterName, l.ClusterName, l.fallback.ClusterName), Region: s.Region, Plan: s.Plan, Image: s.OS}
	var errs []error
	fail := func(key string, err error) { errs = append(errs, prefixLines(key, err)) }
	if p.Cluster == "" {
		fail("cluster-name", errors.New("it is missing; set it in the default section, or with --cluster-name"))
	}
	for _, required := range [][2]string{{"region", p.Region}, {"plan", p.Plan}} {
		if required[1] == "" {
			fail(required[0], fmt.Errorf("it is missing from [nodegroupdef %q], which inherits nothing; a pool without a section needs it in the default one", p.Name))
		}
	}
	var err error
	p.PartitionGB, err = wholeNumber(s.OSPartitionSize)
	fail("os-partition-size", err)
	for _, text := range slurm.SplitList(strings.Join(s.SSHKeyIDs, ",")) {
		id, err := wholeNumber(text)
		p.SSHKeys = append(p.SSHKeys, id)
		fail("ssh-key-ids", err)
	}
	if p.Spot, err = types.ParseBool(cmp.Or(s.Spot, "false")); err != nil {
		fail("spot", fmt.Errorf("%.40q is neither true nor false", s.Spot))
	}
	p.Overrides = corev1.ResourceList{}
	fail("cpu", p.override(corev1.ResourceCPU, s.CPU, "1m", "32"))
	fail("memory", p.override(corev1.ResourceMemory, s.Memory, "64Mi", "250Gi"))
	fail("hostname-pattern", p.setHostname(s.HostnamePattern))

	p.Machine, err = machine.Parse(machine.Words{
		GPU: s.GPU, GPUCount: s.GPUCount, GPUMemory: s.GPUMemory, CUDA: s.CUDA, Locality: s.Locality,
		Storage: s.Storage, Network: s.Network, Partition: s.Partition, Labels: s.Labels, Taints: s.Taints,
	}, l.Catalog)
	errs = append(errs, err)
	for _, warning := range p.Warnings {
		l.warn("the pool %s: %s", p.Name, warning)
	}
	fail("labels", p.completeLabels())
	fail("cloudinit", l.renderUserData(p, s))
	return p, errors.Join(errs...)
}

func (p *Pool) override(name corev1.ResourceName, text, least, example string) error {
	if text == "" {
		return nil
	}
	amount, err := resource.ParseQuantity(text)
	if err != nil || amount.Cmp(resource.MustParse(least)) < 0 {
		return fmt.Errorf("%.40q is not an amount for a node; write it like %s", text, example)
	}
	p.Overrides[name] = amount
	return nil
}

// completeLabels adds the two that the autoscaler's users know, and refuses one that would keep the kubelet from starting.
func (p *Pool) completeLabels() error {
	p.Labels[PoolLabel] = cmp.Or(p.Labels[PoolLabel], p.Name)
	if kind := p.GPUType(); kind != "" {
		p.Labels[GPULabel] = cmp.Or(p.Labels[GPULabel], kind)
	}
	allowed := []string{corev1.LabelArchStable, corev1.LabelOSStable, corev1.LabelTopologyRegion, corev1.LabelTopologyZone}
	for _, key := range slices.Sorted(maps.Keys(p.Labels)) {
		prefix, _, hasPrefix := strings.Cut(key, "/")
		in := func(domain string) bool { return hasPrefix && strings.HasSuffix("."+prefix, "."+domain) }
		if (in("kubernetes.io") || in("k8s.io")) && !in("node.kubernetes.io") && !in("kubelet.kubernetes.io") && !slices.Contains(allowed, key) {
			return fmt.Errorf("a kubelet may not give itself %s; use a prefix of your own, or node.kubernetes.io", key)
		}
	}
	return nil
}
