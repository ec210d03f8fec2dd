package reconfigure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
	"github.com/slurmgate/slurmgate/internal/text"
)

const (
	// pollTime is the time between passes while something is awaited from Slurm, or from a Pod.
	pollTime = 5 * time.Second
	// restTime is that while nothing is.
	restTime = 30 * time.Second
	// askTimeout keeps a slurmctld that is down from delaying the files that would bring it back.
	askTimeout = 5 * time.Second
)

// pass is one look at the ConfigMaps, the Pods and Slurm.
type pass struct {
	*Reconciler
	*store
	pods fleet
	rec  *record
	// loaded is slurmctld's answer. Matches is set only if this container has the accepted files.
	loaded scontrol.Loaded
	askErr error
	// waiting is why the wanted edition is not in effect, and pause is the least time until that is looked at again.
	waiting notice
	pause   time.Duration
}

// Reconcile takes the next step towards the configuration that the ConfigMaps have.
func (r *Reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	p, err := r.newPass(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	wait, err := p.run(ctx)
	if p.isKept() && p.wanted.version == p.good.version {
		p.rec.Pools = p.notedPools()
	}
	r.inEffect.Store(new(p.rec.Pools))
	if err == nil {
		err = p.report(ctx)
	}
	if err := errors.Join(err, r.saveRecord(ctx, p.rec)); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: wait}, nil
}

func (r *Reconciler) newPass(ctx context.Context) (p *pass, err error) {
	var pods corev1.PodList
	if err := r.cached.List(ctx, &pods, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Name == r.Pod })
	if i < 0 {
		return nil, fmt.Errorf("--pod: the namespace %s has no Slurm Pod %.80q", r.Namespace, r.Pod)
	}
	p = &pass{Reconciler: r, pause: pollTime}
	if p.rec, err = r.loadRecord(ctx); err != nil {
		return nil, err
	}
	if p.store, err = readStore(ctx, r.live, r.writer, &pods.Items[i], r.File); err != nil {
		return nil, err
	}
	p.pods = fleetOf(pods.Items, p.names())
	return p, nil
}

func (p *pass) judge() judge { return judge{p.store, p.rec.Release, conf.OpenFile} }

// image is that of slurmctld.
func (p *pass) image() string {
	i := slices.IndexFunc(p.self.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == api.WorkersName })
	return p.self.Spec.InitContainers[i].Image // The Pod mounts no ConfigMap for a pass without that container.
}

// run returns when to make the next pass.
func (p *pass) run(ctx context.Context) (time.Duration, error) {
	if p.holder == nil {
		p.waiting = notice{api.ConfigMapMissing, cmp.Or(p.missing(), "No accepted copy has "+p.File)}
		return pollTime, nil
	}
	if err := p.restoreLines(ctx); err != nil {
		return 0, err
	}
	p.followAccepted()
	// These steps do not ask Slurm, which takes long while it is down.
	if p.isKept() && p.accepted.version != p.good.version {
		if why := p.pods.death(p.rec.Trial); why != "" {
			return p.giveUp(ctx, why)
		}
	}
	isNew := p.isKept() && p.wanted.version != p.accepted.version && p.verdict() == notice{}
	if p.rec.Trial.Attempts == 0 && (p.isTrying() || p.delivery != nil) && !isNew {
		if wait := p.deliver(ctx); wait > 0 {
			p.waiting = cmp.Or(p.waiting, p.verdict())
			return wait, nil
		}
	}

	p.observe(ctx)
	if !p.isKept() && !p.loaded.Matches {
		return p.awaitFirstMatch(ctx), nil
	}
	if err := p.takeOver(ctx); err != nil {
		return 0, err
	}
	if err := p.notePools(ctx, p.pools.Load()); err != nil {
		return 0, err
	}
	if p.wanted.version != p.accepted.version {
		var err error
		if p.waiting, err = p.admit(ctx); err != nil {
			return 0, err
		}
		p.followAccepted()
	}
	// Without a trial, slurmctld may have started before its kubelet had brought the accepted files.
	if p.isTrying() || p.rec.Trial.Attempts > 0 || p.askErr == nil && !p.loaded.Matches && p.hasArrived() {
		return p.try(ctx)
	}
	p.delivery = nil
	if err := p.openPartitions(ctx); err != nil || p.waiting != (notice{}) || p.askErr != nil {
		return p.pause, err
	}
	return restTime, nil
}

// followAccepted forgets what was done for another edition than the accepted one.
func (p *pass) followAccepted() {
	if p.rec.Trial.Version != p.accepted.version {
		p.rec.Trial, p.loaded.Matches = trial{Version: p.accepted.version}, false
	}
	if p.delivery != nil && p.delivery.version != p.accepted.version {
		p.delivery = nil
	}
}

// observe asks slurmctld what it runs with.
func (p *pass) observe(ctx context.Context) {
	// Just after a reconfigure, a long wait would hide that slurmctld has died.
	limited, cancel := context.WithTimeout(ctx, min(askTimeout-time.Second, p.Clock.Since(p.rec.Trial.At))+time.Second)
	defer cancel()
	before := p.hasArrived()
	p.loaded, p.askErr = p.Slurm.Loaded(limited)
	p.loaded.Matches = p.loaded.Matches && before && p.hasArrived()
	switch {
	case p.askErr == nil:
		p.logged = ""
		p.rec.Release, _ = lint.ParseRelease(p.loaded.Version) // An older Slurm is checked as any release, and has the oldest's rules for restarts.
	case p.askErr.Error() != p.logged && ctx.Err() == nil:
		p.logged = p.askErr.Error()
		p.Log.Error(p.askErr, "cannot tell which configuration slurmctld has")
	}
}

// awaitFirstMatch is for copies that the relay still writes.
func (p *pass) awaitFirstMatch(ctx context.Context) time.Duration {
	if !p.hasArrived() {
		return max(p.deliver(ctx), comebackPoll)
	}
	if p.delivery = nil; p.askErr != nil {
		return roundGap
	}
	p.waiting = notice{api.ReconfigureWaiting, "slurmctld runs with a slurm.conf that the worker controller has never seen, " +
		"so it cannot tell whether the change needs a restart. Run scontrol reconfigure once, or restart slurmctld"}
	return pollTime
}

// takeOver keeps the copies of the ConfigMaps that the Pod mounts, and gives the relay back those that it mounted before.
func (p *pass) takeOver(ctx context.Context) error {
	isFirst := !p.isKept()
	if err := p.keep(ctx, p.rec.Release); err != nil {
		return err
	}
	for _, name := range p.rec.ConfigMaps {
		if p.chains[name] == nil {
			if err := p.giveBack(ctx, name); err != nil {
				return err
			}
		}
	}
	p.rec.ConfigMaps = p.names()
	if !isFirst {
		return nil
	}
	if names := p.pods.names(func(m member) bool { return m.mountsSource }); len(names) > 0 {
		p.emit(notice{api.PodsNotUpdated, "These Pods mount the ConfigMap itself, so they also get edits that are not accepted. Restart them: " + text.Some(names)})
	}
	older := p.pods.names(func(m member) bool { return m.isWorker() && m.mounts && m.runs && m.started.Before(p.loaded.Boot) })
	if len(older) > 0 && p.rec.Files != nil && !maps.Equal(p.rec.Files, p.accepted.files.digests()) {
		p.emit(notice{api.PodsNotUpdated, "slurmctld has other files than those that were last applied. Unless you have run scontrol reconfigure, do that, or restart these workers: " + text.Some(older)})
	}
	return p.finish(ctx)
}
