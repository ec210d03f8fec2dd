package kube

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
)

// ConfigMapsOf returns the ConfigMaps of a plain or a projected volume.
func ConfigMapsOf(volume corev1.VolumeSource) (all []corev1.ConfigMapProjection) {
	if plain := volume.ConfigMap; plain != nil {
		all = append(all, corev1.ConfigMapProjection{LocalObjectReference: plain.LocalObjectReference, Items: plain.Items, Optional: plain.Optional})
	}
	if volume.Projected != nil {
		for _, source := range volume.Projected.Sources {
			if source.ConfigMap != nil {
				all = append(all, *source.ConfigMap)
			}
		}
	}
	return all
}

// Reconfigures reports whether a Pod has a worker controller that applies edits, and so keeps the copies that it mounts.
func Reconfigures(pod *corev1.Pod) bool {
	isFlag := func(word string) bool { return strings.HasPrefix(word, api.ReconfigureFlag) }
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == api.WorkersName && slices.ContainsFunc(c.Command, isFlag)
	})
}
