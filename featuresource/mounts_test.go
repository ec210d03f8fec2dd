package featuresource_test

import (
	"regexp"
	"slices"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

// The container runtime creates a missing hostPath, and fails to on a read-only root.
func TestTheDaemonSetNeedsOnlyPathsThatBottlerocketAndTalosHave(t *testing.T) {
	onBoth := []string{"/sys", "/proc/driver", "/proc/1/mountinfo", "/etc", "/usr", "/opt", "/etc/kubernetes/node-feature-discovery/features.d"}
	manifest := expect.ReadFile(t, "../manifests/base/source.yaml")
	volumes := regexp.MustCompile(`name: ([\w-]+), hostPath: \{path: "?([^",}]+)`).FindAllStringSubmatch(manifest, -1)
	expect.Equal(t, "host paths", len(volumes), len(onBoth))
	for _, volume := range volumes {
		name, path := volume[1], volume[2]
		expect.Equal(t, path+" is on both", slices.Contains(onBoth, path), true)
		if path == "/etc" {
			// The rest of /etc may hold credentials.
			mounts := regexp.MustCompile(`name: `+name+`,.*mountPath`).FindAllString(manifest, -1)
			expect.Equal(t, "mounts of /etc", len(mounts), 1)
			expect.Contains(t, mounts[0], "subPath: alternatives,")
		}
	}
}
