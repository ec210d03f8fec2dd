package lint

import (
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
)

// Release is a major release of Slurm: 2411 is 24.11. The zero Release means any.
type Release int

// releases are those that the tables describe, oldest first.
//
// For a new release, also add its keys to keys.txt, and its plugins and options to words.txt. rules.go has the settings that
// exclude or need each other. The tables of 23.02, 23.11, 24.05, 25.05 and 25.11 were read from Slurm's source, and not run.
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

// releaseSet has one bit for each of releases.
type releaseSet uint32

var everyRelease = between(0, releases[len(releases)-1])

func between(first, last Release) (set releaseSet) {
	for i, release := range releases {
		if first <= release && release <= last {
			set |= 1 << i
		}
	}
	return set
}

func since(first Release) releaseSet { return between(first, releases[len(releases)-1]) }

// set returns the releases by whose tables a file is judged.
func (r Release) set() releaseSet {
	switch {
	case r == 0:
		return everyRelease
	case r.isNewer():
		return since(releases[len(releases)-1])
	}
	return between(r, r)
}

func (s releaseSet) covers(other releaseSet) bool { return other&^s == 0 }

// String names a set that is not empty by its ends.
func (s releaseSet) String() string {
	first, last := releases[bits.TrailingZeros32(uint32(s))], releases[bits.Len32(uint32(s))-1]
	switch {
	case last == releases[len(releases)-1]:
		return fmt.Sprintf("Slurm %s and later", first)
	case first == releases[0]:
		return fmt.Sprintf("Slurm %s and earlier", last)
	case first == last:
		return fmt.Sprintf("Slurm %s", first)
	}
	return fmt.Sprintf("Slurm %s to %s", first, last)
}
