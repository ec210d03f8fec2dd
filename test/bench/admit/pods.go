// Package admit holds the Pods that admission is measured with, and the other
// ways of making the change that slurmgate makes to them.
package admit

import (
	_ "embed"
	"encoding/json"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

// Size is about how many kilobytes of JSON a Pod has.
type Size int

// The sizes.
const (
	Small    Size = 1
	Typical  Size = 5
	TenTimes Size = 10 * Typical
	Large    Size = 100
)

// Sizes lists them.
var Sizes = []Size{Small, Typical, TenTimes, Large}

func (s Size) String() string { return fmt.Sprint(int(s), "KB") }

//go:embed worker.yaml
var workerYAML []byte

// Pod returns a StatefulSet's worker as a webhook gets it. A small one has only
// what decides the change. A large one has more variables, each of which a webhook must read.
func Pod(size Size) *corev1.Pod {
	pod := &corev1.Pod{}
	must(yaml.UnmarshalStrict(workerYAML, pod))
	main := &pod.Spec.Containers[0]
	switch {
	case size < Typical:
		pod.ManagedFields, pod.OwnerReferences, pod.Spec.Tolerations = nil, nil, nil
		*main = corev1.Container{Name: main.Name, Image: main.Image, Resources: main.Resources, VolumeMounts: main.VolumeMounts[:1]}
		pod.Spec.Volumes = pod.Spec.Volumes[:1]
	case size > Typical:
		const bytesEach = 100
		for i := range int(size-Typical) * 1000 / bytesEach {
			main.Env = append(main.Env, corev1.EnvVar{Name: fmt.Sprintf("SITE_SETTING_%04d", i), Value: fmt.Sprintf("/opt/site/modules/%042d", i)})
		}
	}
	return pod
}

// JSON encodes a Pod.
func JSON(pod *corev1.Pod) []byte {
	content, err := json.Marshal(pod)
	must(err)
	return content
}

// Review returns the API server's request to admit a Pod.
func Review(pod *corev1.Pod) []byte {
	kind, resource := metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}, metav1.GroupVersionResource{Version: "v1", Resource: "pods"}
	content, err := json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: "0f6a1c52-7d1e-4b0a-9a39-5c0e8d2b7f41", Operation: admissionv1.Create, Namespace: pod.Namespace, Name: pod.Name,
			Kind: kind, RequestKind: &kind, Resource: resource, RequestResource: &resource,
			UserInfo: authenticationv1.UserInfo{Username: "system:serviceaccount:kube-system:statefulset-controller"},
			Object:   runtime.RawExtension{Raw: JSON(pod)},
		},
	})
	must(err)
	return content
}

// must is for work on this package's own constants.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
