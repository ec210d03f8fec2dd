package workers

import (
	"context"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestConfigMapsAreWatchedOnlyWithReconfigure(t *testing.T) {
	const before, after = "ClusterName=test\nSlurmctldHost=ctl\n", "ClusterName=test\nSlurmctldHost=ctl\nKillWait=31\n"
	g, file := newRig(t, newServer(t), 0, ""), filepath.Join(t.TempDir(), "slurm.conf")
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: g.namespace, Name: "conf"}, Data: map[string]string{"slurm.conf": before}}
	g.create(configMap)
	g.addPod("w-0", func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "conf"}}}}}
		pod.Spec.InitContainers = []corev1.Container{{Name: api.WorkersName, Image: "slurm", VolumeMounts: []corev1.VolumeMount{{Name: "v", MountPath: filepath.Dir(file)}}}}
	})
	expect.WriteFile(t, file, before)
	g.Start("", file, file)
	g.bindRole(account)

	var requests atomic.Int64
	start := func(reconfigure string) (stop func()) {
		config := g.server.ServiceAccount(g.namespace, account)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(request *http.Request) (*http.Response, error) {
				if strings.Contains(request.URL.Path, "/configmaps") {
					requests.Add(1)
				}
				return next.RoundTrip(request)
			})
		})
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() {
			o := Options{Namespace: g.namespace, Reconfigure: reconfigure, Pod: "w-0", Slurm: g.Run, Interval: 30 * time.Millisecond, Clock: &g.clock, Log: logr.Discard()}
			if err := Run(ctx, config, o); ctx.Err() == nil {
				t.Errorf("the controller ended by itself, with the error %v", err)
			}
		})
		return func() {
			cancel()
			running.Wait()
		}
	}
	stop := start("")
	g.waitForPasses(5)
	stop()
	expect.Equal(t, "the requests for ConfigMaps", requests.Load(), 0)

	defer start(file)()
	// No relay runs here, so the controller makes the copy.
	expect.EventuallyEqual(t, "the copy is made", func() bool {
		return g.server.Client.Get(t.Context(), client.ObjectKey{Namespace: g.namespace, Name: api.AcceptedPrefix + "conf"}, &corev1.ConfigMap{}) == nil
	}, true)
	configMap.Data["slurm.conf"] = after
	expect.NoError(t, g.server.Client.Update(t.Context(), configMap))
	expect.EventuallyEqual(t, "the Pod is annotated", func() bool { return g.pod("w-0").Annotations[api.RefreshAnnotation] != "" }, true)
	expect.WriteFile(t, file, after)
	expect.Eventually(t, "conf Normal Reconfigured: Slurm 24.11 is reconfigured for the change of slurm.conf", g.events)
	expect.Equal(t, "what Slurm has", g.Loaded(), after)
}
