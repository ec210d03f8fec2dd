package relay

import (
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/api/labels"
)

// nudgeAnnotation holds a digest of the versions of the Pod's ConfigMaps. Until
// the nudge has been repeated, the time of the first one follows it.
const nudgeAnnotation = labels.Prefix + "config-seen"

// repeatAfter is when a nudge is repeated. The kubelet watches the Pod and the
// ConfigMap apart, so it may act on the first before it has heard of the change.
const repeatAfter = 2 * time.Second

// nextNudge returns the annotation's next value, and when to look again; zero for never.
func nextNudge(current, digest string, now time.Time) (value string, again time.Duration) {
	seen, stamp, _ := strings.Cut(current, " ")
	if seen != digest {
		return digest + " " + now.UTC().Format(time.RFC3339Nano), repeatAfter
	}
	// The stamp may be another replica's, with another clock.
	if first, err := time.Parse(time.RFC3339Nano, stamp); err == nil && now.Sub(first).Abs() < repeatAfter {
		return current, repeatAfter - now.Sub(first)
	}
	return digest, 0
}
