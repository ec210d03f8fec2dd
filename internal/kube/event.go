package kube

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
)

// maxNote is below the 1,024 bytes that the API server takes for an Event's text.
const maxNote = 1000

// RecordEvent records an Event whose text may be long, or may differ from that of the last Event with its reason.
func RecordEvent(recorder events.EventRecorder, regarding runtime.Object, eventType, reason, action, note string) {
	note = strings.ToValidUTF8(note[:min(len(note), maxNote)], "")
	// The recorder folds Events with the same action and reason into the first, and would drop the new text.
	action = fmt.Sprintf("%s/%.8x", action, sha256.Sum256([]byte(note)))
	recorder.Eventf(regarding, nil, eventType, reason, action, "%s", note)
}
