package workers

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/placement"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/powersave"
)

const (
	// recheckAfter is how often slurm.conf is looked at while there are elastic workers, and a refused declaration is tried again.
	recheckAfter = 10 * time.Second
	// trustFor is for how long slurmctld is not asked again once it has all that power saving needs.
	trustFor = 5 * time.Minute
	// settleTime is how long the lines for a new pool may take to be in effect. Meanwhile their lack is no problem, and is looked at in each pass.
	settleTime = 30 * time.Second
	// declareBatch is as batch, for the steps that take one short command for each node.
	declareBatch = 250
)

// powerSaving is what is known of Slurm's readiness for elastic workers. It may be lost.
type powerSaving struct {
	// read is when slurm.conf was read, and asked when slurmctld was. settled is when settleTime ends.
	read, asked, settled time.Time
	// These are keepAvailable's: slurmctld's boot time, when that was asked for, and when it last acted.
	boot, bootAsked, repaired time.Time
	// lacks are the lines that slurm.conf must gain for the pools.
	lacks             []string
	pools             powersave.Pools
	partitionFeatures map[labels.Key]string
	// policy is nil while slurm.conf cannot be read.
	policy *powersave.Policy
	// refusals are by StatefulSet.
	refusals map[string]refusal
	// carried has the Comments of the records that are deleted to be declared again, by name.
	carried   map[string]string
	shortages map[string]lifecycle.Shortage
}

// refusal is why Slurm would not declare a node.
type refusal struct {
	message string
	at      time.Time
}

func (r *reconciler) configPath() string {
	return cmp.Or(r.Reconfigure, os.Getenv("SLURM_CONF"), "/etc/slurm/slurm.conf")
}

// readPowerSaving reads what only elastic workers need of slurm.conf.
func (r *reconciler) readPowerSaving(s *snapshot) {
	isElastic := func(pod corev1.Pod) bool { return kube.HasVariable(kube.SlurmContainer(&pod), api.ElasticVariable) }
	if s.now.Sub(r.power.read) < recheckAfter || !slices.ContainsFunc(s.pods, isElastic) {
		return
	}
	r.power.read, r.power.policy = s.now, nil
	if features, ok := readPartitionFeatures(r.configPath()); ok {
		r.power.partitionFeatures = features
	}
	if statements, errs := conf.Statements(r.configPath(), conf.OpenFile); len(errs) == 0 {
		r.power.policy = new(powersave.ReadPolicy(statements))
	}
}

// readPartitionFeatures returns the labels of those partitions that take the nodes of one feature and no others.
func readPartitionFeatures(file string) (map[labels.Key]string, bool) {
	config := conf.ParseForLabels(file, conf.OpenFile)
	layout, err := config.Layout()
	features := map[labels.Key]string{}
	for _, p := range layout.Partitions {
		if !p.All && len(p.Features) == 1 && len(p.Members) == 0 {
			features[labels.Partition("", p.Name)], features[labels.Partition(layout.Cluster, p.Name)] = p.Features[0], p.Features[0]
		}
	}
	return features, err == nil && len(config.Errors) == 0
}

// shapeOf returns what an elastic worker's node is declared with.
func (r *reconciler) shapeOf(pod *corev1.Pod) slurm.Shape {
	container := kube.SlurmContainer(pod)
	shape := gres.Declare(placement.OnDetected(pod), container, strings.Join(container.Args, " "), r.power.partitionFeatures)
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		shape.Features = append(shape.Features, api.ElasticFeature, api.ElasticFeature+"-"+owner.Name)
	}
	return shape
}

// addElastic adds what only an elastic worker has.
func (r *reconciler) addElastic(model *lifecycle.Pod, pod *corev1.Pod, s *snapshot) {
	shape := r.shapeOf(pod)
	s.shapes[model.UID], model.Shape, model.Problem, model.Supply = shape, shape.Digest(), r.power.problem(*model, s), r.supplyOf(s, pod)
	if policy := r.power.policy; policy != nil {
		model.LacksSuspendTime = !policy.HasSuspendTime(s.records[pod.Name])
		model.WakesEarly = !policy.Paced && model.Drains && slices.Contains(kube.SlurmContainer(pod).Command, api.AgentCommand)
	}
	if lifecycle.OwnerIn(s.records[pod.Name].Comment).Shape != model.Shape && model.Stage == lifecycle.Gated && !s.now.Before(r.power.settled) && s.now.Sub(model.Created) > settleTime && r.awaitsLines(model, shape) {
		model.Problem = cmp.Or(model.Problem, "its line in gres.conf is not in effect; slurmgate status --config says why")
	}
	awaitClaims(model, pod, s)
}

// providePools has the configuration completed for the cluster's elastic workers, and asks slurmctld what it still lacks.
func (r *reconciler) providePools(ctx context.Context, s *snapshot, v lifecycle.View) error {
	pools := powersave.Pools{}
	for _, w := range v.Workers {
		if w.Pod.Elastic {
			pools.Add(w.Pod.Name, s.shapes[w.Pod.UID].AllGres())
		}
	}
	// A node needs its lines for as long as it has a record.
	for name, node := range s.records {
		if node.Is(slurm.Cloud) && lifecycle.OwnerIn(node.Comment).Shape != "" {
			pools.Add(name, "")
		}
	}
	if r.editor != nil && r.editor.SetPools(pools) && len(pools) > 0 {
		r.power.settled = s.now.Add(settleTime)
	}
	wait := trustFor
	switch {
	case len(pools) == 0:
		r.power.pools, r.power.lacks = nil, nil
		return nil
	case r.power.pools == nil || !slices.Equal(pools.GresTypes(), r.power.pools.GresTypes()), len(r.power.lacks) > 0 && s.now.Before(r.power.settled):
		wait = 0
	case len(r.power.lacks) > 0:
		wait = recheckAfter
	}
	if s.now.Sub(r.power.asked) < wait {
		return nil
	}
	lacks, err := r.Slurm.LacksForPowerSaving(ctx, pools.GresTypes())
	if err == nil {
		r.power.asked, r.power.pools, r.power.lacks = s.now, pools, lacks
	}
	return err
}

// problem says why Slurm cannot use an elastic worker. It is empty if Slurm can, or is about to.
func (p *powerSaving) problem(pod lifecycle.Pod, s *snapshot) string {
	switch _, declared := s.records[pod.Name]; {
	case s.now.Before(p.settled):
	case len(p.lacks) > 0:
		return "slurm.conf lacks " + strings.Join(p.lacks, ", ")
	case !declared:
		return p.refusals[pod.Set].message
	}
	return ""
}
