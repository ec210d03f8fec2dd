package pools

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/nodelabels"
	"github.com/slurmgate/slurmgate/internal/pools/cherry"
	"github.com/slurmgate/slurmgate/internal/pools/config"
	"github.com/slurmgate/slurmgate/internal/pools/machine"
)

// podsPerNode is the kubelet's default.
const podsPerNode = 110

// templates say what each pool's next node will be.
type templates struct {
	// bare are the nodes without what the cluster source will add.
	bare     map[*config.Pool]*corev1.Node
	forecast nodelabels.Forecast
	// warnings are where a pool and its plan disagree.
	warnings []string
}

// newTemplates checks each pool against its plan.
func newTemplates(ctx context.Context, client *cherry.Client, pools []*config.Pool, forecast nodelabels.Forecast) (templates, error) {
	t := templates{bare: map[*config.Pool]*corev1.Node{}, forecast: forecast}
	for _, pool := range pools {
		plan, err := client.Plan(ctx, pool.Plan)
		if err == nil {
			t.bare[pool], err = bareNode(pool, plan)
		}
		if err != nil {
			return t, fmt.Errorf("the pool %s: the plan %s: %w", pool.Name, pool.Plan, err)
		}
		var regions, images []string
		for _, stock := range plan.Regions {
			regions = append(regions, stock.Region)
		}
		for _, software := range plan.Softwares {
			images = append(images, software.Image.Slug)
		}
		// Only warnings: Cherry has renamed its regions, and may well take the old names.
		if !slices.Contains(regions, pool.Region) {
			t.warnings = append(t.warnings, fmt.Sprintf("the pool %s: the plan does not list the pool's region %s, only %v", pool.Name, pool.Region, regions))
		}
		if pool.Image != "" && !slices.Contains(images, pool.Image) {
			t.warnings = append(t.warnings, fmt.Sprintf("the pool %s: the plan does not list the pool's os %s, only %v", pool.Name, pool.Image, images))
		}
	}
	return t, nil
}

func bareNode(pool *config.Pool, plan cherry.Plan) (*corev1.Node, error) {
	capacity, err := capacityOf(pool, plan)
	name, arch := strings.ToLower(pool.Hostname("template")), "amd64"
	if strings.Contains(plan.Type, "arm") {
		arch = "arm64"
	}
	// The instance type and the region are as Cherry's cloud controller sets them.
	all := map[string]string{
		corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: arch,
		corev1.LabelInstanceTypeStable: plan.Slug, corev1.LabelInstanceType: plan.Slug, corev1.LabelTopologyRegion: pool.Region,
	}
	maps.Copy(all, pool.AllLabels())
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: all},
		Spec:       corev1.NodeSpec{Taints: pool.Taints},
		Status:     corev1.NodeStatus{Capacity: capacity, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}, err
}

// capacityOf promises little, where the plan leaves doubt: its cores and not their threads, and one of its disks.
func capacityOf(pool *config.Pool, plan cherry.Plan) (corev1.ResourceList, error) {
	specs := plan.Specs
	capacity := corev1.ResourceList{
		corev1.ResourcePods:   *resource.NewQuantity(podsPerNode, resource.DecimalSI),
		corev1.ResourceCPU:    *resource.NewQuantity(specs.CPUs.Cores, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(bytesOf(specs.Memory.Total, specs.Memory.Unit, 1024), resource.BinarySI),
	}
	disk := bytesOf(float64(pool.PartitionGB), "GB", 1000)
	if disk == 0 && len(specs.Storage) > 0 {
		disk = bytesOf(specs.Storage[0].Size, specs.Storage[0].Unit, 1000)
	}
	if disk > 0 {
		capacity[corev1.ResourceEphemeralStorage] = *resource.NewQuantity(disk, resource.DecimalSI)
	}
	maps.Copy(capacity, pool.GPUs)
	maps.Copy(capacity, pool.Overrides)
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if amount := capacity[name]; amount.Sign() <= 0 {
			return nil, fmt.Errorf("its %s cannot be read; set the pool's key %[1]s", name)
		}
	}
	return capacity, nil
}

// bytesOf returns zero for a unit that it does not know.
func bytesOf(amount float64, unit string, kilo float64) int64 {
	power := slices.Index([]string{"KB", "MB", "GB", "TB"}, strings.ToUpper(unit)) + 1
	if power == 0 {
		return 0
	}
	return int64(math.Round(amount * math.Pow(kilo, float64(power))))
}

func (t templates) node(pool *config.Pool) *corev1.Node {
	node := t.bare[pool].DeepCopy()
	t.forecast.Apply(node)
	node.Status.Allocatable = node.Status.Capacity
	return node
}

// checkNode returns why a new Node is not yet what its pool's template promised, or nil.
func (p provider) checkNode(node *corev1.Node) error {
	pool := p.fleet.PoolOf(node.Spec.ProviderID)
	if pool == nil {
		return fmt.Errorf("its provider ID %q is no server of a pool; does Cherry's cloud controller run?", node.Spec.ProviderID)
	}
	if unmet := machine.Unmet(p.templates.promisedLabels(pool), node.Labels); len(unmet) > 0 {
		return fmt.Errorf("it is not what the pool %s promises: %s", pool.Name, strings.Join(unmet, "; "))
	}
	return nil
}

// promisedLabels returns the template's labels that come from the pool's section or from slurmgate's sources.
func (t templates) promisedLabels(pool *config.Pool) map[string]string {
	promised, own := t.node(pool).Labels, pool.AllLabels()
	maps.DeleteFunc(promised, func(key, _ string) bool {
		_, configured := own[key]
		_, bare := t.bare[pool].Labels[key]
		return bare && !configured
	})
	return promised
}
