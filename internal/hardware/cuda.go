package hardware

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// CUDA is a version as CUDA itself encodes it: 1000 x major + 10 x minor.
type CUDA int

var cudaPattern = regexp.MustCompile(`^[vV]?([1-9]\d?)(?:\.(\d{1,2})(?:\.\d+)*)?$`)

// ParseCUDA reads 12, 12.4 or 12.4.1. An update number makes no difference to a driver.
func ParseCUDA(text string) (CUDA, error) {
	match := cudaPattern.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return 0, fmt.Errorf("%.80q is not a version; write it like 12 or 12.4", text)
	}
	return CUDA(1000*number(match[1]) + 10*number(match[2])), nil
}

// Major returns the 12 of 12.4.
func (v CUDA) Major() int { return int(v) / 1000 }

// String returns major.minor.
func (v CUDA) String() string { return fmt.Sprintf("%d.%d", v.Major(), v%1000/10) }

// drivers has, newest first, the branch of the Linux driver that each toolkit shipped with, as others quote
// NVIDIA's release notes. Every driver of a branch reports that version, also one that is older than the toolkit.
// 12.7 is what branch 565 reports: it had no toolkit.
var drivers = []struct {
	cuda   CUDA
	branch int
}{
	{13030, 610}, {13020, 595}, {13010, 590}, {13000, 580},
	{12090, 575}, {12080, 570}, {12070, 565}, {12060, 560}, {12050, 555}, {12040, 550}, {12030, 545}, {12020, 535}, {12010, 530}, {12000, 525},
	{11080, 520}, {11070, 515}, {11060, 510}, {11050, 495}, {11040, 470}, {11030, 465}, {11020, 460}, {11010, 455}, {11000, 450},
	{10020, 440}, {10010, 418}, {10000, 410}, {9020, 396}, {9010, 387}, {9000, 384},
}

// CUDAForDriver returns the highest CUDA version that an NVIDIA driver is known to run.
func CUDAForDriver(driver string) (CUDA, bool) {
	branch, _, _ := strings.Cut(driver, ".")
	for _, row := range drivers {
		if number(branch) >= row.branch {
			return row.cuda, true
		}
	}
	return 0, false
}

// targets has, for each major version, the compute capabilities that it compiles
// for, after NVIDIA's release notes. The newest one has no upper end.
var targets = map[int]struct{ oldest, newest int }{9: {30, 72}, 10: {30, 75}, 11: {35, 90}, 12: {50, 121}, 13: {75, math.MaxInt}}

// MajorsFor returns, newest first, the major versions that a driver for v runs
// on a GPU of a compute capability, which is zero if unknown. A driver runs
// every older toolkit, but a toolkit knows only some generations of GPU.
func (v CUDA) MajorsFor(compute int) []int {
	var majors []int
	for major := v.Major(); major >= drivers[len(drivers)-1].cuda.Major(); major-- {
		if t, known := targets[major]; !known || compute == 0 || t.oldest <= compute && compute <= t.newest {
			majors = append(majors, major)
		}
	}
	return majors
}

// On returns the newest version, up to v, that has a driver in the table and that still supports a
// GPU of a compute capability, which is zero if unknown. Driver 580 runs a V100, but CUDA 13 does not.
func (v CUDA) On(compute int) CUDA {
	for _, row := range drivers {
		if compute == 0 || compute >= targets[row.cuda.Major()].oldest {
			return min(v, row.cuda)
		}
	}
	return 0
}

// number reads digits, of which there may be none.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}
