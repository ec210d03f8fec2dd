package main

import (
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/test/sandbox"
	"github.com/slurmgate/slurmgate/test/slurmconfs"
)

const (
	// servingLine is the last that slurmctld logs before it serves.
	servingLine = "Running as primary controller"
	// withoutSlurmdbd makes a controller listen, and never serve.
	withoutSlurmdbd = "AccountingStorageType=accounting_storage/slurmdbd\nAccountingStorageHost=127.0.0.1\n"
)

// config returns a ConfigMap for a controller that clients find at address.
func config(name, address, more string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{
		"ready": "true", "slurm.conf": "ClusterName=lab\nSlurmctldHost=ctl(" + address + ")\n" + slurmconfs.Runtime + more,
	}}
}

// configFor returns a ConfigMap for so many dynamic nodes.
func configFor(name, address string, nodes int, more string) *corev1.ConfigMap {
	configMap := config(name, address, "PartitionName=all Nodes=ALL Default=YES\n"+more)
	configMap.Data["slurm.conf"] = regexp.MustCompile(`MaxNodeCount=\d+`).ReplaceAllString(configMap.Data["slurm.conf"], fmt.Sprint("MaxNodeCount=", nodes))
	configMap.Data["cgroup.conf"] = "CgroupPlugin=disabled\n"
	return configMap
}

// mountConfig gives a Pod's container the ConfigMap of a name.
func mountConfig(pod *corev1.Pod, c *corev1.Container, name string) {
	source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: source}})
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "config", MountPath: "/etc/slurm"})
}

// controllerPod returns a Pod that starts munged and then runs a script. It shares its name with its ConfigMap and its Service.
func (n namespace) controllerPod(name, script string) *corev1.Pod {
	pod := n.newPod(name, sandbox.Slurm2411.Image(), "(umask 077; printf %064d 0 >/etc/munge/munge.key); mkdir -p -m 755 /run/munge; munged --force; "+script)
	pod.Spec.Hostname, pod.Spec.Subdomain = "ctl", name
	mountConfig(pod, &pod.Spec.Containers[0], name)
	return pod
}

// expose makes the Service of a Pod. clusterIP is empty, or None.
func (n namespace) expose(name, clusterIP string, port int32) {
	must(n.core.Services(n.name).Create(n.ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.ServiceSpec{ClusterIP: clusterIP, Selector: map[string]string{"app": name}, Ports: []corev1.ServicePort{{Port: port}}},
	}, metav1.CreateOptions{}))
}

func (n namespace) store(configMap *corev1.ConfigMap) {
	must(n.core.ConfigMaps(n.name).Create(n.ctx, configMap, metav1.CreateOptions{}))
}

// serve starts a controller behind a ClusterIP, and returns once it serves.
func (n namespace) serve(name string) {
	n.store(config(name, "localhost", ""))
	n.expose(name, "", controllerPort)
	n.create(n.controllerPod(name, "exec slurmctld -D"))
	n.logged(name, servingLine)
}

const controllerPort = 6817

func (n namespace) fullName(host string) string { return host + "." + n.name + ".svc.cluster.local" }
