package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/kube"
)

// These checks repeat the API server's. A value that slipped past them would
// replace a good configuration, and then get every Slurm Pod refused.

// parseOptionalWord sets target to the one of words that value spells, if there is a value.
func parseOptionalWord[W ~string](target *W, value W, words ...W) (err error) {
	if value != "" {
		*target, err = labels.ParseWord(string(value), words)
	}
	return err
}

func checkPullSecrets(secrets []corev1.LocalObjectReference) error {
	for _, secret := range secrets {
		if len(validation.IsDNS1123Subdomain(secret.Name)) > 0 {
			return fmt.Errorf("%q cannot be a Secret's name", secret.Name)
		}
	}
	return nil
}

func checkNamespaces(names []string) error {
	for _, name := range names {
		if err := kube.CheckNamespace(name); err != nil {
			return err
		}
	}
	return nil
}

func checkResources(resources corev1.ResourceRequirements) error {
	if len(resources.Claims) > 0 {
		return errors.New("claims are not supported")
	}
	allowed := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}
	for _, list := range []corev1.ResourceList{resources.Requests, resources.Limits} {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			amount := list[name]
			switch limit, limited := resources.Limits[name]; {
			case !slices.Contains(allowed, name):
				return fmt.Errorf("%q is not cpu, memory or ephemeral-storage", name)
			case amount.Sign() < 0:
				return fmt.Errorf("%s is below zero", name)
			case limited && amount.Cmp(limit) > 0:
				return fmt.Errorf("the request for %s is above its limit", name)
			}
		}
	}
	return nil
}

func checkSelector(selector map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		if problems := append(content.IsLabelKey(key), content.IsLabelValue(selector[key])...); len(problems) > 0 {
			return fmt.Errorf("%s=%s is not a label: %s", key, selector[key], strings.Join(problems, "; "))
		}
	}
	return nil
}

// normalizeTolerations checks tolerations, and corrects the letter case of their keywords.
func normalizeTolerations(tolerations []corev1.Toleration) error {
	for i := range tolerations {
		t := &tolerations[i]
		err := errors.Join(
			at("operator", parseOptionalWord(&t.Operator, t.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists)),
			at("effect", parseOptionalWord(&t.Effect, t.Effect, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)),
		)
		switch exists := t.Operator == corev1.TolerationOpExists; {
		case err != nil:
		case exists && t.Value != "":
			err = errors.New("the operator Exists takes no value")
		case !exists && t.Key == "":
			err = errors.New("without a key the operator must be Exists")
		case t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute:
			err = errors.New("tolerationSeconds needs the effect NoExecute")
		case t.Key != "":
			err = checkSelector(map[string]string{t.Key: t.Value})
		}
		if err != nil {
			return fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return nil
}
