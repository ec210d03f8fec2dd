package lint

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

// Release is a major release of Slurm: 2411 is 24.11. The zero Release means any.
type Release int

// releases are those that the tables describe, oldest first.
var releases = []Release{2205, 2302, 2311, 2405, 2411, 2505, 2511, 2605}

var versionPattern = regexp.MustCompile(`^(?i:\s*(?:slurm(?:-wlm)?[ -])?v?)(\d\d)\.(\d\d?)(?:[.-]\S*)?\s*$`)

// ParseRelease reads a version such as 24.11 or 24.11.5. A release that is newer than
// the tables is accepted, and Check then only warns about what the tables do not know.
func ParseRelease(version string) (Release, error) {
	match := versionPattern.FindStringSubmatch(version)
	if match == nil {
		return 0, fmt.Errorf("%.40q is not a Slurm version such as 24.11 or 24.11.5", version)
	}
	year, _ := strconv.Atoi(match[1]) // The pattern lets only digits through.
	month, _ := strconv.Atoi(match[2])
	release := Release(year*100 + month)
	if !slices.Contains(releases, release) && !release.isNewer() {
		return 0, fmt.Errorf("%.40q is none of the Slurm releases %v, nor a later one", version, releases)
	}
	return release, nil
}

// String returns the release as Slurm writes it.
func (r Release) String() string {
	if r == 0 {
		return "any"
	}
	return fmt.Sprintf("%02d.%02d", r/100, r%100)
}

func (r Release) isNewer() bool { return r > releases[len(releases)-1] }
