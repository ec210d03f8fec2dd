package reconfigure

import (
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
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
)

const (
	// pollTime is the time between passes while something is awaited from Slurm, or from a Pod.
	pollTime = 5 * time.Second
	// askTimeout keeps a slurmctld that is down from delaying the edit that would bring it back.
	askTimeout = 5 * time.Second
)

// pass is one look at the ConfigMaps, the Pods and Slurm.
type pass struct {
	*Reconciler
	self *corev1.Pod
	pods fleet
	want edition
	rec  *record
}

// Reconcile takes the next step towards the configuration that the ConfigMaps have.
func (r *Reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	p, err := r.newPass(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	wait, err := p.run(ctx)
	if err := errors.Join(err, r.saveRecord(ctx, p.rec)); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: min(wait, r.longestWait)}, nil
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
	p = &pass{Reconciler: r, self: &pods.Items[i]}
	if p.rec, err = r.loadRecord(ctx); err != nil {
		return nil, err
	}
	p.want, err = r.readEdition(ctx, p.self)
	p.pods = fleetOf(pods.Items, p.want.found)
	return p, err
}

// run returns when to make the next pass.
func (p *pass) run(ctx context.Context) (time.Duration, error) {
	if p.delivery != nil && p.delivery.version != p.want.version {
		p.delivery = nil
	}
	if missing := p.missing(); missing != "" {
		p.rec.Edited = p.rec.Files != nil
		p.hold(notice{api.ConfigMapMissing, missing + ". Slurm keeps the configuration that it runs with"})
		return p.longestWait, nil
	}
	if p.delivery != nil {
		if wait := p.deliver(ctx); wait > 0 {
			return wait, nil
		}
	}

	matches, askErr := p.observe(ctx)
	p.logOnce(ctx, askErr)
	if p.rec.Files == nil {
		if askErr == nil {
			p.hold(notice{api.ReconfigureWaiting, "slurmctld runs with a slurm.conf that the worker controller has never seen, " +
				"so it cannot tell whether the change needs a restart. Run scontrol reconfigure once, or restart slurmctld"})
		}
		return pollTime, nil
	}
	p.noteEdition()
	changed := !maps.Equal(p.want.digests, p.rec.Files) || p.rec.Attempt.Digest != "" || askErr == nil && !matches
	repeats := p.isRepeatDue()
	if !changed && !repeats && !p.rec.Edited {
		p.delivery = nil
		p.metrics.show(stateApplied)
		return p.longestWait, nil
	}
	if n := objection(p.File, p.want, p.rec, p.pods); n != (notice{}) {
		p.delivery = nil
		p.hold(n)
		return pollTime, nil
	}
	if !p.mayAttempt() {
		p.metrics.show(stateFailed)
		return pollTime, nil
	}

	switch {
	case p.delivery == nil:
		// This does not wait for Slurm: the files that the Pods have may be what keeps it down.
		p.delivery = &delivery{version: p.want.version}
		p.metrics.show(statePending)
		return p.deliver(ctx), nil
	case askErr != nil:
		p.hold(notice{api.ReconfigureWaiting, "The Pods have the files, and the change waits for slurmctld to answer"})
		return pollTime, nil //nolint:nilerr // It is logged, and an error would only slow the next pass.
	case changed || repeats:
		return roundGap, p.apply(ctx, changed)
	}
	p.rec.Edited = false
	p.tell(notice{api.ConfigInEffect, "The ConfigMap is back at the configuration that Slurm runs with"})
	return roundGap, nil
}

// missing says what is gone, if anything is. An optional ConfigMap that was never there is not.
func (p *pass) missing() string {
	gone := slices.DeleteFunc(slices.Clone(p.want.absent), func(name string) bool { return p.want.holder != nil && !slices.Contains(p.rec.ConfigMaps, name) })
	switch {
	case len(gone) > 0:
		return "The ConfigMap " + some(gone) + " does not exist"
	case p.want.holder == nil:
		return "No ConfigMap that " + p.Pod + " mounts has " + p.File
	}
	return ""
}

// observe reports whether slurmctld has the slurm.conf of this container. If so, the record learns what that says.
func (p *pass) observe(ctx context.Context) (matches bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	local := readLocal(p.want.digests, p.rec.Files)
	loaded, err := p.Slurm.Loaded(ctx)
	if err != nil {
		return false, err
	}
	p.rec.Release, _ = lint.ParseRelease(loaded.Version) // An older Slurm is checked as any release, and has the oldest's rules for restarts.
	now := running{}
	if loaded.Matches {
		now = runningFrom(p.File, conf.OpenFile, p.rec.Release)
	}
	if !maps.Equal(local, readLocal(p.want.digests, p.rec.Files)) {
		return false, errors.New("the files changed while scontrol read them")
	}
	if !loaded.Matches {
		return false, nil
	}

	// After such a restart of slurmctld, a reconfigure would cost the jobs of the workers that have yet to restart.
	restarted := needWorkers(changedRules(p.rec.Running.Settings, now.Settings, p.rec.Release))
	if restarted {
		p.tell(notice{api.ConfigInEffect, "slurmctld has restarted with the change. Restart the workers that are older than the change"})
	}
	if _, has := local.gpuLine(p.File); has && p.rec.Files == nil {
		p.rec.GPULines = &time.Time{}
	}
	if restarted || p.rec.Files == nil {
		p.rec.Files, p.rec.ConfigMaps = local.digests(), p.want.found
		p.rec.Edited, p.rec.Attempt, p.rec.Repeat = false, attempt{}, repeat{}
	}
	if now.Digest != p.rec.Running.Digest {
		p.rec.Attempt.Count = 0
	}
	p.rec.Running = now
	return true, nil
}

// noteEdition records that the ConfigMaps differ from what was applied, and since when they have each new file.
func (p *pass) noteEdition() {
	rec := p.rec
	rec.Edited = rec.Edited || !maps.Equal(p.want.digests, rec.Files)
	since := map[string]time.Time{}
	for name := range p.want.files {
		if _, applied := rec.Files[name]; !rec.Since[name].IsZero() {
			since[name] = rec.Since[name]
		} else if !applied {
			since[name] = p.Clock.Now().UTC()
		}
	}
	rec.Since = since
	if _, has := p.want.files.gpuLine(p.File); !has {
		rec.GPULines = nil
	} else if rec.GPULines == nil {
		rec.GPULines = new(p.Clock.Now().UTC())
	}
}

func (p *pass) isRepeatDue() bool {
	repeat := p.rec.Repeat
	late := map[string]bool{}
	for _, name := range repeat.Late {
		late[name] = true
	}
	isBack := func(m member) bool { return late[string(m.UID)] && kube.IsReady(m.Pod) }
	return !p.Clock.Now().Before(repeat.After) && (repeat.Always || slices.ContainsFunc(p.pods, isBack))
}

// hold says why nothing is applied.
func (p *pass) hold(n notice) {
	p.metrics.show(stateOf[n.reason])
	if p.tell(n) && (n.reason == api.ConfigInvalid || n.reason == api.RestartNeeded) {
		p.metrics.count(resultRefused)
	}
}

// tell makes an Event, unless that was the last one too.
func (p *pass) tell(n notice) (told bool) {
	digest := digestOf(fmt.Sprint(n, p.want.digests))
	if digest == p.rec.Told {
		return false
	}
	p.rec.Told = digest
	p.emit(n)
	return true
}

// emit puts an Event on the ConfigMap or, without that, on the controller's Pod.
func (p *pass) emit(n notice) {
	var regarding client.Object = p.self
	if p.want.holder != nil {
		regarding = p.want.holder
	}
	kind := corev1.EventTypeWarning
	if n.reason == api.Reconfigured || n.reason == api.ReconfiguredAgain || n.reason == api.ConfigInEffect {
		kind = corev1.EventTypeNormal
	}
	kube.RecordEvent(p.events, regarding, kind, string(n.reason), "Reconfigure", n.message)
	p.Log.Info(n.message, "reason", n.reason)
}

func (r *Reconciler) logOnce(ctx context.Context, err error) {
	if err == nil {
		r.logged = ""
	} else if err.Error() != r.logged && ctx.Err() == nil {
		r.logged = err.Error()
		r.Log.Error(err, "cannot tell which configuration slurmctld has")
	}
}
