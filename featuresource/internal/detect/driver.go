package detect

import (
	"regexp"

	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/labels"
)

// versionFile is a file that states a version, and how to find it there.
type versionFile struct {
	name    string
	pattern *regexp.Regexp
}

// firstVersion returns the version in the first of files, below dir, that has one.
func firstVersion(p *probe, dir string, files []versionFile) (version, origin string) {
	for _, file := range files {
		origin = dir + file.name
		text, ok := p.Read(origin)
		if match := file.pattern.FindStringSubmatch(text); match != nil {
			return match[1], origin
		}
		if ok {
			p.Malformed(origin, "a version")
		}
	}
	return "", ""
}

// The proprietary and the open module word their NVRM line differently, but in
// both the version is the first dotted number.
var driverFiles = []versionFile{
	{"/sys/module/nvidia/version", regexp.MustCompile(`^(\d+\.\d+(?:\.\d+)?)$`)},
	{"/proc/driver/nvidia/version", regexp.MustCompile(`(?m)^NVRM.*?[ \t](\d+\.\d+(?:\.\d+)?)(?:\s|$)`)},
}

// driver gives the loaded driver, and the CUDA version that the node can run.
func driver(p *probe) {
	if isJetson(p) {
		// Here the module's version is an L4T release, and the driver comes with the toolkit.
		cuda, origin := hostToolkit(p)
		setCUDA(p, cuda, origin)
		return
	}
	version, origin := firstVersion(p, "", driverFiles)
	p.set(labels.GPUDriver, version, origin)
	cuda, _ := hardware.CUDAForDriver(version)
	setCUDA(p, cuda, origin)
}

func setCUDA(p *probe, cuda hardware.CUDA, origin string) {
	if cuda != 0 {
		p.set(labels.CUDAVersion, cuda.String(), origin)
		p.setNumber(labels.CUDACode, int(cuda), origin)
	}
}
