// Package upgrade knows which release of Slurm may take over the data of which.
package upgrade

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
)

// Release is a major release, by the number of its protocol. Zero is not known.
type Release int

// irregular are the releases from firstKnown on, until Slurm began to release each May and November.
var irregular = []string{"19.05", "20.02", "20.11", "21.08", "22.05", "23.02", "23.11"}

const (
	firstKnown Release = 34
	// release2405 is the first regular one. The next is the first that reads the data of three earlier ones, and not of two.
	release2405 Release = 41
)

var versionPattern = regexp.MustCompile(`\b(\d\d)\.(\d\d)\b`)

// In returns the release in a text such as "slurm-wlm 24.11.5".
func In(text string) Release {
	match := versionPattern.FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	if i := slices.Index(irregular, match[0]); i >= 0 {
		return firstKnown + Release(i)
	}
	year, _ := strconv.Atoi(match[1]) // The pattern lets only digits through.
	month, _ := strconv.Atoi(match[2])
	if year < 24 {
		return 0
	}
	return release2405 + Release(2*(year-24)+month/7)
}

// OfProtocol returns the release of a protocol version, as Slurm stores it.
func OfProtocol(version uint16) Release { return Release(version >> 8) }

func (r Release) String() string {
	switch halves := int(r - release2405); {
	case halves >= 0:
		return fmt.Sprintf("%d.%02d", 24+halves/2, 5+6*(halves%2))
	case r >= firstKnown:
		return irregular[r-firstKnown]
	}
	return "before " + irregular[0]
}

func (r Release) reads(older Release) bool {
	return r-older <= 2 || r > release2405 && r-older == 3
}

// Check returns why a release must not start on the data of another, with the ways out. data names it, such as "the state".
func Check(own, stored Release, data string) error {
	switch {
	case own == 0 || stored == 0:
		return nil
	case own < stored:
		return fmt.Errorf("%s is from Slurm %s, and this image has %s, which would destroy it; go back to an image with %[2]s, or restore a copy from before the upgrade", data, stored, own)
	case !own.reads(stored):
		between := own
		for !between.reads(stored) {
			between--
		}
		return fmt.Errorf("%s is from Slurm %s, which the %s of this image cannot read; go back to the old image, or upgrade to %s first", data, stored, own, between)
	}
	return nil
}

// CheckWorker returns why a slurmd must not start under a slurmctld, with the way out.
func CheckWorker(own, controller Release) error {
	switch {
	case own == 0 || controller == 0:
		return nil
	case own > controller:
		return fmt.Errorf("slurmctld has Slurm %s, and this image has %s; upgrade the controller first", controller, own)
	case !controller.reads(own):
		return fmt.Errorf("slurmctld has Slurm %s, which no longer speaks the %s of this image; give this worker a later release", controller, own)
	}
	return nil
}

// stateHeader begins slurmctld's state files. The protocol version follows it.
const stateHeader = "\x00\x00\x00\x11PROTOCOL_VERSION\x00"

// OfState returns the newest release that has written to a StateSaveLocation. It is zero for a new one.
func OfState(dir string) (newest Release, err error) {
	for _, name := range []string{"node_state", "job_state", "part_state"} {
		file, err := os.Open(filepath.Join(dir, name)) //nolint:gosec // slurm.conf names the directory.
		if os.IsNotExist(err) {
			continue
		} else if err != nil {
			return 0, err
		}
		start, err := io.ReadAll(io.LimitReader(file, int64(len(stateHeader))+2))
		if _ = file.Close(); err != nil { // It was only read.
			return 0, err
		}
		if version, ok := bytes.CutPrefix(start, []byte(stateHeader)); ok && len(version) == 2 {
			newest = max(newest, OfProtocol(binary.BigEndian.Uint16(version)))
		}
	}
	return newest, nil
}
