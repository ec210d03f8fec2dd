package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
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
	"github.com/slurmgate/slurmgate/internal/record"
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
	if _, declared := s.records[pod.Name]; !declared && !s.now.Before(r.power.settled) && s.now.Sub(model.Created) > settleTime && r.awaitsLines(model, shape) {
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
	for _, w := range v.Orphans {
		if w.Owner.Shape != "" && w.Record.Is(slurm.Cloud) {
			pools.Add(w.Name, "")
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

// declare takes the workers of one StatefulSet and one shape together.
func (r *reconciler) declare(ctx context.Context, s *snapshot, workers []*lifecycle.Worker) (err error) {
	// Slurm would drop a resource that is not in GresTypes, and keep the node so.
	if len(r.power.lacks) > 0 {
		return nil
	}
	most, err := r.Slurm.MaxNodes(ctx)
	if err != nil {
		return err
	}
	// Of a list that does not fit, Slurm would make some and report a failure. Without room, it is asked for one, to hear why.
	room, groups := min(most-len(s.records), declareBatch), map[[2]string][]*lifecycle.Worker{}
	for _, w := range workers {
		key := [2]string{w.Pod.Set, w.Pod.Shape}
		if w.Pod.Shape != "" && !r.awaitsLines(&w.Pod, s.shapes[w.Pod.UID]) && !r.power.isRefused(w.Pod.Set, s.now) && (room > 0 || len(groups[key]) == 0) {
			groups[key], room = append(groups[key], w), room-1
		}
	}
	for _, group := range groups {
		err = errors.Join(err, r.declareAlike(ctx, s, group))
	}
	return err
}

// awaitsLines is true for a node with GPUs until gres.conf is complete. Slurm 22.05 would take the node without them.
func (r *reconciler) awaitsLines(pod *lifecycle.Pod, shape slurm.Shape) bool {
	return shape.Gres != "" && r.editor != nil && !r.editor.Provides(pod.Name, shape.AllGres()) && !r.hasOwnGPULine(pod.Set)
}

func (p *powerSaving) isRefused(set string, now time.Time) bool {
	return now.Sub(p.refusals[set].at) < recheckAfter && !now.Before(p.settled)
}

// declareAlike remembers a refusal for the whole StatefulSet, whose other nodes Slurm would refuse too.
func (r *reconciler) declareAlike(ctx context.Context, s *snapshot, workers []*lifecycle.Worker) error {
	set, shape := workers[0].Pod.Set, s.shapes[workers[0].Pod.UID]
	var names []string
	for _, w := range workers {
		names = append(names, w.Pod.Name)
	}
	try := func(shape slurm.Shape) error {
		if err := r.tryGPUs(ctx, strings.Join(names, ","), shape); err != nil {
			return err
		}
		return r.writer().Declare(ctx, workers, shape, r.power.carried)
	}
	err := try(shape)
	// Slurm takes a type only if slurmctld's own gres.conf has it.
	if untyped := shape.Untyped(); errors.Is(err, record.ErrRefused) && untyped.Gres != shape.Gres && r.hasOwnGPULine(set) {
		err = try(untyped)
	}
	if errors.Is(err, record.ErrRefused) {
		message := err.Error() + "; MaxNodeCount must have room for it"
		if shape.Gres != "" {
			message += fmt.Sprintf(", and gres.conf needs a line like NodeName=%s-[0-99] Name=gpu File=/dev/nvidia[0-%d]", set, max(7, shape.GPUs()-1))
		}
		r.power.refusals[set] = refusal{message, s.now}
	} else if err == nil {
		delete(r.power.refusals, set)
		for _, name := range names {
			delete(r.power.carried, name)
		}
	}
	return r.done(lifecycle.Declare, err, names...)
}

// hasOwnGPULine is true also where no line is added, because slurmctld's gres.conf may then be another than this container's.
func (r *reconciler) hasOwnGPULine(set string) bool {
	file := path.Join(path.Dir(r.Reconfigure), "gres.conf")
	content, _ := os.ReadFile(file) //nolint:gosec // It lies beside slurm.conf, and need not exist.
	return r.Reconfigure == "" || powersave.HasOwnGPULine(file, string(content), set)
}
