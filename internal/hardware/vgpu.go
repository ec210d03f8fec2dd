package hardware

import (
	"cmp"
	_ "embed"
	"regexp"
	"strings"
)

//go:embed vgpus.txt
var vgpuTable string

// VGPU is a slice of an NVIDIA card, as a virtual machine sees it.
type VGPU struct {
	// Card is the name without the profile, such as "NVIDIA A10". It and MemoryGB are zero where they are not known.
	Card     string
	MemoryGB int
}

// vgpuName ends in a profile: a MIG instance's compute slices if there is one, the size, and a series.
var vgpuName = regexp.MustCompile(`^(.+?)(?:-\d)?-(\d{1,3})([ABCQ](?:ME|4)?)?$`)

// FindVGPU reports whether a device is a vGPU, by its id and subsystem device, such as 10de:2236
// and 14bb, or by the driver's name for it, such as NVIDIA A10-4Q. Either may be empty.
func FindVGPU(id, subsystem, name string) (VGPU, bool) {
	listed := isListedVGPU(id, subsystem)
	// Without a series the name may also be that of a whole board, such as NVIDIA PG506-232.
	if match := vgpuName.FindStringSubmatch(name); match != nil && (listed || match[3] != "") {
		return VGPU{Card: match[1], MemoryGB: number(match[2])}, true
	}
	return VGPU{}, listed
}

func isListedVGPU(id, subsystem string) bool {
	_, row, _ := strings.Cut(vgpuTable, "\n"+id+" ")
	row, _, _ = strings.Cut(row, "\n")
	for span := range strings.FieldsSeq(row) {
		// All have four hexadecimal digits in lower case, so they compare as text.
		first, last, _ := strings.Cut(span, "-")
		if first <= subsystem && subsystem <= cmp.Or(last, first) {
			return true
		}
	}
	return false
}
