package machine

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/slurmgate/slurmgate/internal/api/labels"
)

func checkPair(key, value string) error {
	if problems := append(content.IsLabelKey(key), content.IsLabelValue(value)...); len(problems) > 0 {
		return fmt.Errorf("%.80q: %s", key+"="+value, problems[0])
	}
	return nil
}

func cutPair(text string) (key, value string) {
	key, value, _ = strings.Cut(text, "=")
	return strings.TrimSpace(key), strings.TrimSpace(value)
}

func (m *Machine) addLabel(text string) error {
	key, value := cutPair(text)
	if earlier, twice := m.Labels[key]; twice && earlier != value {
		return fmt.Errorf("%s is both %q and %q", key, earlier, value)
	}
	if detected, ok := m.Detected[key]; ok && detected != value {
		return fmt.Errorf("%s is %q, but the hardware makes it %q", key, value, detected)
	}
	m.Labels[key] = value
	return checkPair(key, value)
}

func (m *Machine) addTaint(text string) error {
	pair, word, found := strings.Cut(text, ":")
	if !found {
		return fmt.Errorf("%.80q is not a taint; write it like nvidia.com/gpu=present:NoSchedule", text)
	}
	effect, err := labels.ParseWord(word, []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute})
	if err != nil {
		return err
	}
	taint := corev1.Taint{Effect: effect}
	taint.Key, taint.Value = cutPair(pair)
	if slices.ContainsFunc(m.Taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) }) {
		return fmt.Errorf("%s:%s is there twice", taint.Key, effect)
	}
	m.Taints = append(m.Taints, taint)
	return checkPair(taint.Key, taint.Value)
}

// AllLabels returns a new map of both kinds of label.
func (m Machine) AllLabels() map[string]string {
	all := maps.Clone(m.Labels)
	maps.Copy(all, m.Detected)
	return all
}

// JoinTaints writes taints as a kubelet takes them.
func JoinTaints(taints []corev1.Taint) string {
	texts := make([]string, len(taints))
	for i := range taints {
		texts[i] = taints[i].ToString()
	}
	return strings.Join(texts, ",")
}
