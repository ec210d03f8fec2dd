package refresh

import (
	"strings"
	"time"
)

// RepeatAfter is the time between the two writes that Next asks for.
const RepeatAfter = 2 * time.Second

// Next schedules a refresh and its repeat, and keeps all of its state in the annotation, so that any replica can continue.
// The annotation holds the digest of the Pod's ConfigMaps, followed by the time of the first write until the repeat is made.
// Next returns the value that the annotation should have now, and when to call again; zero for never.
func Next(current, digest string, now time.Time) (value string, again time.Duration) {
	seen, written, _ := strings.Cut(current, " ")
	if seen != digest {
		return digest + " " + stamp(now), RepeatAfter
	}
	// Another replica may have written the time, and its clock may be ahead.
	if first, err := time.Parse(time.RFC3339Nano, written); err == nil && now.Sub(first).Abs() < RepeatAfter {
		return current, RepeatAfter - now.Sub(first)
	}
	return digest, 0
}

func stamp(now time.Time) string { return now.UTC().Format(time.RFC3339Nano) }
