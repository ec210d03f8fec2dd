package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
)

// Target is a Pod or a workload, by name.
type Target struct {
	// kind is nil for a Pod.
	kind *kind
	name string
}

// ParseTarget reads NAME, KIND/NAME or KIND NAME, with kubectl's spellings of the kinds.
func ParseTarget(args []string) (Target, error) {
	word, name, hasKind := strings.Cut(strings.Join(args, "/"), "/")
	if !hasKind {
		word, name = "pod", word
	}
	word, _, _ = strings.Cut(strings.ToLower(word), ".")
	if name != "" && !strings.Contains(name, "/") {
		if slices.Contains([]string{"pod", "pods", "po"}, word) {
			return Target{name: name}, nil
		}
		for i, k := range kinds {
			if slices.Contains([]string{k.name, k.name + "s", k.short}, word) {
				return Target{&kinds[i], name}, nil
			}
		}
	}
	return Target{}, fmt.Errorf("%.80q is not a Pod or a workload; write it like worker-0 or statefulset/worker", strings.Join(args, " "))
}

// workload is what the kinds have in common.
type workload struct {
	metav1.ObjectMeta
	object   string
	template corev1.PodTemplateSpec
	// selector is nil for a CronJob, whose Pods are its Jobs'.
	selector *metav1.LabelSelector
	// wanted is how many Pods there should be now.
	wanted int32
	// jobAnnotations are those of a CronJob's Job template.
	jobAnnotations map[string]string
	// scalable is true for the kinds that have replicas.
	scalable bool
	// onDeleteRevision is the newest revision of a StatefulSet that does not replace its Pods by itself.
	onDeleteRevision string
}

type kind struct {
	name, short string
	read        func(ctx context.Context, e *Explainer, name string) (workload, error)
}

func (k kind) get(ctx context.Context, e *Explainer, name string) (workload, error) {
	w, err := k.read(ctx, e, name)
	w.object = k.name + "/" + name
	return w, err
}

// A client returns an empty object with its error, so these need no check before they read it.
var kinds = []kind{
	{"statefulset", "sts", func(ctx context.Context, e *Explainer, name string) (workload, error) {
		o, err := e.Client.AppsV1().StatefulSets(e.Namespace).Get(ctx, name, metav1.GetOptions{})
		w := workload{ObjectMeta: o.ObjectMeta, template: withClaims(o), selector: o.Spec.Selector, wanted: *cmp.Or(o.Spec.Replicas, new(int32)), scalable: true}
		if o.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
			w.onDeleteRevision = o.Status.UpdateRevision
		}
		return w, err
	}},
	{"deployment", "deploy", func(ctx context.Context, e *Explainer, name string) (workload, error) {
		o, err := e.Client.AppsV1().Deployments(e.Namespace).Get(ctx, name, metav1.GetOptions{})
		return workload{ObjectMeta: o.ObjectMeta, template: o.Spec.Template, selector: o.Spec.Selector, wanted: *cmp.Or(o.Spec.Replicas, new(int32)), scalable: true}, err
	}},
	{"replicaset", "rs", func(ctx context.Context, e *Explainer, name string) (workload, error) {
		o, err := e.Client.AppsV1().ReplicaSets(e.Namespace).Get(ctx, name, metav1.GetOptions{})
		return workload{ObjectMeta: o.ObjectMeta, template: o.Spec.Template, selector: o.Spec.Selector, wanted: *cmp.Or(o.Spec.Replicas, new(int32)), scalable: true}, err
	}},
	{"daemonset", "ds", func(ctx context.Context, e *Explainer, name string) (workload, error) {
		o, err := e.Client.AppsV1().DaemonSets(e.Namespace).Get(ctx, name, metav1.GetOptions{})
		return workload{ObjectMeta: o.ObjectMeta, template: o.Spec.Template, selector: o.Spec.Selector, wanted: o.Status.DesiredNumberScheduled}, err
	}},
	{"job", "job", func(ctx context.Context, e *Explainer, name string) (workload, error) {
		o, err := e.Client.BatchV1().Jobs(e.Namespace).Get(ctx, name, metav1.GetOptions{})
		return workload{ObjectMeta: o.ObjectMeta, template: o.Spec.Template, selector: o.Spec.Selector, wanted: podsOfJob(o)}, err
	}},
	{"cronjob", "cj", func(ctx context.Context, e *Explainer, name string) (workload, error) {
		o, err := e.Client.BatchV1().CronJobs(e.Namespace).Get(ctx, name, metav1.GetOptions{})
		w := workload{ObjectMeta: o.ObjectMeta, template: o.Spec.JobTemplate.Spec.Template, jobAnnotations: o.Spec.JobTemplate.Annotations}
		if active := o.Status.Active; len(active) > 0 {
			w.selector, w.wanted = &metav1.LabelSelector{MatchLabels: map[string]string{batchv1.JobNameLabel: active[len(active)-1].Name}}, 1
		}
		return w, err
	}},
}

// withClaims returns a template that is a valid Pod by itself.
func withClaims(set *appsv1.StatefulSet) corev1.PodTemplateSpec {
	template := set.Spec.Template
	for _, claim := range set.Spec.VolumeClaimTemplates {
		template.Spec.Volumes = append(slices.DeleteFunc(template.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name }),
			corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}})
	}
	return template
}

// podsOfJob returns one for a Job that is still to be run. Its ended Pods may well be gone.
func podsOfJob(job *batchv1.Job) int32 {
	if slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Status == corev1.ConditionTrue }) {
		return 0
	}
	return 1
}

// maxExplained bounds the logs that are read for a large workload, whose Pods mostly wait for the same reason.
const maxExplained = 5

func (e *Explainer) workload(ctx context.Context, w workload) ([]Finding, error) {
	if (annotations.Enabled(w.Annotations) || annotations.Enabled(w.jobAnnotations)) && !annotations.Enabled(w.template.Annotations) {
		return []Finding{{
			Object: w.object, Reason: NotInjected, Message: annotations.Role + " is on the workload, and its Pods do not inherit that",
			Fix: "move the slurm.* annotations into the Pod template's metadata",
		}}, nil
	}
	pods := &corev1.PodList{}
	if w.selector != nil {
		var err error
		if pods, err = e.Client.CoreV1().Pods(e.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(w.selector)}); err != nil {
			return nil, err
		}
	}
	var findings []Finding
	// During a rollout the old Pods may be all there, and only the new ones refused.
	if refusal, refused := e.tryTemplate(ctx, w, len(pods.Items) < int(w.wanted)); refused {
		findings = append(findings, refusal)
	}
	// It is the new Pods that halt a rollout.
	outdated, updated := w.splitByRevision(pods.Items)
	pods.Items = slices.Concat(updated, outdated)
	var fine []Finding
	for i := range pods.Items {
		if len(findings) == maxExplained {
			last := &findings[maxExplained-1]
			last.Details = append(last.Details, fmt.Sprintf("%d more Pods were not looked at", len(pods.Items)-i))
			break
		}
		if f := e.Pod(ctx, &pods.Items[i]); f.Fine() {
			fine = append(fine, f)
		} else {
			findings = append(findings, f)
		}
	}
	if f, found := e.rollout(ctx, w, outdated, len(pods.Items)); found && f.Fine() {
		fine = append(fine, f)
	} else if found {
		findings = slices.Insert(findings, 0, f)
	}
	switch {
	case len(findings) > 0:
		return findings, nil
	case len(pods.Items) == 0 && w.wanted == 0 && w.scalable:
		return []Finding{{Object: w.object, Reason: NoPods, Message: "it has no replicas", Fix: e.command("scale %s --replicas=1", w.object)}}, nil
	case len(pods.Items) == 0 && w.wanted == 0:
		return []Finding{{Object: w.object, Reason: NoPods, Message: "it wants no Pods now", Fix: "see " + e.command("describe %s", w.object)}}, nil
	case len(pods.Items) < int(w.wanted):
		return []Finding{{
			Object: w.object, Reason: NoPods, Message: fmt.Sprintf("it has %d Pods and wants %d, and a new one would be admitted", len(pods.Items), w.wanted),
			Fix: "a controller that was refused tries again after up to 17 minutes, or at once after any change; see " + e.command("describe %s", w.object),
		}}, nil
	}
	return fine, nil
}

// tryTemplate asks the API server for a Pod, without creating it.
func (e *Explainer) tryTemplate(ctx context.Context, w workload, lacksPods bool) (f Finding, refused bool) {
	_, err := e.dryRun(ctx, w.Name, w.template)
	if err == nil {
		return f, false
	}
	message := err.Error()
	if apierrors.IsForbidden(err) && strings.Contains(message, "cannot create resource") {
		// The user may not try, so use the controller's last attempt.
		message = e.events().Last(ctx, func(o corev1.ObjectReference) bool {
			return o.UID == w.UID || o.Kind != "Pod" && strings.HasPrefix(o.Name, w.Name+"-")
		}, "FailedCreate").Message
		if message == "" || !lacksPods {
			return f, false
		}
	}
	_, cause, ours := strings.Cut(message, `slurmgate.io" denied the request: `)
	switch {
	case ours:
		return Finding{Object: w.object, Reason: Denied, Message: "slurmgate denies its Pods: " + cause, Fix: "fix the Pod template: " + e.command("edit %s", w.object)}, true
	case strings.Contains(message, `failed calling webhook "pods.slurmgate.io"`):
		return Finding{Object: w.object, Reason: WebhookDown, Message: "no Slurm Pod can be created while the webhook does not answer", Details: []string{message}, Fix: "slurmgate doctor"}, lacksPods
	}
	f = Finding{Object: w.object, Reason: Denied, Message: "the API server refuses its Pods: " + message, Fix: "fix the Pod template, or the quota or policy that is named"}
	if resourceRefusal.MatchString(message) {
		e.checkInjectedResources(ctx, w, &f)
	}
	// A quota that is exactly full refuses the trial Pod, though the workload has all that it wants.
	return f, lacksPods
}

// resourceRefusal matches the messages of LimitRanger and ResourceQuota, which set no code of their own.
var resourceRefusal = regexp.MustCompile(`(usage|ratio) per (Container|Pod) is|(exceeded|failed) quota:`)

const injectedResourcesFix = "set sidecarResources (for " + api.MungeName + " and " + api.SackdName + ") or resources (for " + api.GateName +
	" and the other init containers) in slurmgate's configuration to values that the LimitRange or quota allows"

// checkInjectedResources tries the Pod without injection, to see whose resources are refused.
func (e *Explainer) checkInjectedResources(ctx context.Context, w workload, f *Finding) {
	if !annotations.Enabled(w.template.Annotations) {
		return
	}
	plain := w.template
	plain.Annotations = maps.Clone(plain.Annotations)
	maps.DeleteFunc(plain.Annotations, func(key, _ string) bool { return slices.Contains(annotations.Keys(), key) })
	switch _, err := e.dryRun(ctx, w.Name, plain); {
	case err == nil:
		f.Details = append(f.Details, "the cause is the resources of the containers that slurmgate injects: without them the Pod is admitted")
		f.Fix = injectedResourcesFix + ", or change that LimitRange or quota"
	case !resourceRefusal.MatchString(err.Error()):
		f.Fix += "; if the values are not the template's, " + injectedResourcesFix
	}
}
