package webhook

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/yamldoc"
)

// Looking for repeated keys costs time, and the API server sends none.
var decodeOptions = json.JoinOptions(jsontext.AllowDuplicateNames(true))

// decodePod uses encoding/json/v2, from its module for Go 1.26, because reading
// the Pod is most of the work. What that refuses gets the API server's own verdict.
func decodePod(content []byte) (pod corev1.PodTemplateSpec, err error) {
	if json.Unmarshal(content, &pod, decodeOptions) != nil {
		return yamldoc.Decode[corev1.PodTemplateSpec](content)
	}
	return pod, nil
}
