package annotations

import (
	_ "crypto/sha256" // Lets package reference accept digests.
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/distribution/reference"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/health"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

func parseConfig(value string) (string, error) {
	if strings.EqualFold(value, NoConfig) {
		return NoConfig, nil
	}
	if len(validation.IsDNS1123Subdomain(value)) > 0 {
		return "", fmt.Errorf("%.80q cannot be a ConfigMap's name; use lower-case letters, digits, dashes and dots, or none", value)
	}
	return value, nil
}

func parseSecret(value string) (string, error) {
	if len(validation.IsDNS1123Subdomain(value)) > 0 {
		return "", fmt.Errorf("%.40q cannot be a Secret's name; use lower-case letters, digits, dashes and dots", value)
	}
	return value, nil
}

func parseSwitch(value string) (*bool, error) {
	word, err := labels.ParseWord(value, []string{"true", "false"})
	return new(word == "true"), err
}

func parseForce(value string) (bool, error) {
	_, err := labels.ParseWord(value, []string{"force"})
	return err == nil, err
}

func parseTimeout(value string) (*time.Duration, error) {
	timeout, err := slurm.ParseTimeout(value)
	return &timeout, err
}

const (
	day          = 24 * time.Hour
	longestDrain = 365 * day
)

// parseDrainTimeout also takes days, as in 7d, since time limits are often that long.
func parseDrainTimeout(value string) (*time.Duration, error) {
	timeout, err := slurm.ParseTimeout(value)
	if text, inDays := strings.CutSuffix(strings.ToLower(value), "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(text, 10, 16)
		timeout = time.Duration(days) * day
	}
	if err != nil || timeout != 0 && timeout < time.Second || timeout > longestDrain {
		return nil, fmt.Errorf("%.80q is not a time from 1s to 365d; write it like 90m, 24h or 7d, or 0 to end the jobs with the Pod", value)
	}
	return &timeout, nil
}

// ParseMaxUnavailable reads a number of Pods, or a percentage of the replicas.
func ParseMaxUnavailable(value string) (*intstr.IntOrString, error) {
	digits, isPercent := strings.CutSuffix(strings.TrimSpace(value), "%")
	n, err := strconv.ParseInt(strings.TrimSpace(digits), 10, 32)
	switch {
	case err != nil || n < 1 || isPercent && n > 100:
		return nil, fmt.Errorf("%.80q is not a number of Pods or a percentage, above zero; write it like 2 or 25%%", value)
	case isPercent:
		return new(intstr.FromString(fmt.Sprint(n, "%"))), nil
	}
	return new(intstr.FromInt32(int32(n))), nil
}

// ParseMemoryReserve reads bytes. It refuses less than 1Mi, which is 512 or 512m where 512Mi was meant.
func ParseMemoryReserve(value string) (*int64, error) {
	const least, most = 1 << 20, 1 << 50
	// A long exponent takes minutes to parse.
	if text := strings.ReplaceAll(value, " ", ""); len(text) <= 20 && !strings.ContainsAny(text, "eE") {
		amount, err := resource.ParseQuantity(text)
		if err == nil && (amount.IsZero() || amount.CmpInt64(least) >= 0 && amount.CmpInt64(most) <= 0) {
			return new(amount.Value()), nil
		}
	}
	return nil, fmt.Errorf("%.80q is not an amount of memory of at least 1Mi; write it like 512Mi or 2Gi, or 0", value)
}

func parseSignals(value string) (string, error) {
	_, err := health.Parse(value)
	return value, err
}

// parseName reads the name of a template or a container. Whoever looks it up can list those that exist.
func parseName(value string) (string, error) { return strings.ToLower(value), nil }

func parseContainers(value string) ([]string, error) {
	names := slurm.SplitList(strings.ToLower(value))
	for _, name := range names {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return nil, fmt.Errorf("%.80q cannot be a container's name; write a list like vpn,mount-config", name)
		}
	}
	return names, nil
}

func parseImage(value string) (string, error) { return value, CheckImage(value) }

// CheckImage returns an error unless a container runtime could pull image.
func CheckImage(image string) error {
	if _, err := reference.ParseNormalizedNamed(image); err != nil {
		return fmt.Errorf("%.80q is not an image; write it like registry.example.com/slurm:24.11, with the name in lower case", image)
	}
	return nil
}

var pathPattern = regexp.MustCompile(`^/[A-Za-z0-9/._+@-]*$`)

const longestPath = 1000

// ParsePath cleans an absolute path. It refuses every character that a shell,
// or the kubelet's $(VARIABLE) expansion, could take for more than text.
func ParsePath(value string) (string, error) {
	if len(value) > longestPath || !pathPattern.MatchString(value) {
		return "", fmt.Errorf("%.80q is not an absolute path of letters, digits and . _ + @ -", value)
	}
	return path.Clean(value), nil
}

var (
	// systemTrees belong to the image or the runtime, with all that is below them.
	systemTrees = []string{
		"/bin", "/boot", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/proc", "/sbin", "/slurmgate", "/sys",
		"/usr/bin", "/usr/sbin", "/run/secrets", "/var/run",
	}
	// systemDirectories may hold a directory of commands, but not be one.
	systemDirectories = []string{
		"/", "/home", "/opt", "/root", "/run", "/tmp", "/usr", "/usr/include", "/usr/lib", "/usr/lib32", "/usr/lib64",
		"/usr/libexec", "/usr/share", "/usr/local", "/usr/local/bin", "/usr/local/lib", "/usr/local/lib64", "/usr/local/sbin",
		"/usr/lib/aarch64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/var", "/var/lib",
	}
)

func parseCommandsDir(value string) (string, error) {
	dir, err := ParsePath(value)
	if err != nil {
		return "", fmt.Errorf("%w; write it like /opt/slurm", err)
	}
	if slices.Contains(systemDirectories, dir) || slices.ContainsFunc(systemTrees, func(tree string) bool { return strings.HasPrefix(dir+"/", tree+"/") }) {
		return "", fmt.Errorf("%q is a system directory, which the copy would hide in the Pod's containers; use one of its own, like /opt/slurm", value)
	}
	return dir, nil
}
