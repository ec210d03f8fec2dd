package health

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
)

const (
	googleStartLabel = "cloud.google.com/scheduled-maintenance-time"
	azureEvent       = "VMEventScheduled"
)

// azureMessage leaves out Freeze, which pauses a machine for seconds. An event that has started has no time.
var azureMessage = regexp.MustCompile(`\b(Preempt|Reboot|Redeploy|Terminate) (?:Scheduled|Started)(?::\s*(\w{3}, \d\d? \w{3} \d{4} [\d:]{8} GMT))?`)

// addSchedule keeps the earliest notice.
func addSchedule(h *lifecycle.Health, node *corev1.Node) {
	add := func(name, text string) {
		if text = strings.TrimSpace(text); text == "" || h.Ignores(name) {
			return
		}
		switch start := parseTime(text); {
		case start.IsZero() && h.Notice == "":
			h.Notice = lifecycle.NewSignal(name, "", fmt.Sprintf("%.40q is not a time; write it like 2030-01-31T08:00:00Z", text))
		case !start.IsZero() && (h.Maintenance.IsZero() || start.Before(h.Maintenance)):
			h.Maintenance, h.Notice = start, lifecycle.NewSignal(name, "", "maintenance starts at "+start.Format(time.RFC3339))
		}
	}
	add(api.MaintenanceAnnotation, node.Annotations[api.MaintenanceAnnotation])
	add(googleStartLabel, node.Labels[googleStartLabel])
	for _, c := range node.Status.Conditions {
		if c.Type != azureEvent || c.Status != corev1.ConditionTrue || h.Ignores(azureEvent) {
			continue
		}
		for _, event := range azureMessage.FindAllStringSubmatch(c.Message, -1) {
			if add(azureEvent, event[2]); event[1] == "Preempt" || event[2] == "" {
				h.Ending = lifecycle.NewSignal(azureEvent, "", event[0])
			}
		}
	}
}

// parseTime returns zero for text that is none. A number must have the ten digits of Unix time, so that 20300131 is not a day in 1970.
func parseTime(text string) time.Time {
	if seconds, err := strconv.ParseInt(text, 10, 64); err == nil && len(text) == 10 && seconds >= 1e9 {
		return time.Unix(seconds, 0).UTC()
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02 15:04:05Z07:00", "Mon, 2 Jan 2006 15:04:05 GMT"} {
		if start, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
			return start.UTC().Truncate(time.Second)
		}
	}
	return time.Time{}
}
