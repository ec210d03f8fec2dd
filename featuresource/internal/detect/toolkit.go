package detect

import (
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/hardware"
)

// toolkit gives the CUDA toolkit that is installed on the host.
func toolkit(p *probe) {
	if cuda, origin := hostToolkit(p); cuda != 0 {
		p.set(labels.CUDAToolkit, cuda.String(), origin)
		if p.Skippy {
			p.setNumber(labels.SkippyCUDA, cuda.Major(), origin)
		}
	}
}

func hostToolkit(p *probe) (hardware.CUDA, string) {
	if cuda, origin := installed(p, "/usr/local/cuda", toolkitIn); cuda != 0 {
		return cuda, origin
	}
	return toolkitIn(p, "/opt/cuda")
}

// rocm gives the ROCm release that is installed on the host.
func rocm(p *probe) {
	// ROCm's versions have the shape of CUDA's, and so sort by the same code.
	version, origin := installed(p, "/opt/rocm", func(p *probe, dir string) (hardware.CUDA, string) {
		return parsed(firstField(p, dir, rocmFile))
	})
	if version != 0 {
		p.set(labels.ROCmVersion, version.String(), origin)
	}
}

// installed returns the version in dir or, if it has none, the newest of those in dir-*.
func installed(p *probe, dir string, versionIn func(*probe, string) (hardware.CUDA, string)) (newest hardware.CUDA, origin string) {
	p.avoidShares()
	if version, origin := versionIn(p, dir); version != 0 {
		return version, origin
	}
	parent, base := path.Split(dir)
	for _, name := range p.List(parent) {
		if strings.HasPrefix(name, base+"-") {
			if version, from := versionIn(p, parent+name); version > newest {
				newest, origin = version, from
			}
		}
	}
	return newest, origin
}

var (
	// version.json took the place of version.txt in CUDA 11.1.
	toolkitFiles = []field{
		{"/version.json", regexp.MustCompile(`"cuda"\s*:\s*\{[^}]*"version"\s*:\s*"(\d+\.\d+)[."]`)},
		{"/version.txt", regexp.MustCompile(`CUDA Version (\d+\.\d+)`)},
	}
	toolkitHeader  = field{"/include/cuda.h", regexp.MustCompile(`#define\s+CUDA_VERSION\s+(\d{4,5})\b`)}
	runtimeLibrary = regexp.MustCompile(`^libcudart\.so\.(\d+\.\d+)\.\d+$`)
	rocmFile       = field{"/.info/version", regexp.MustCompile(`^(\d+\.\d+)`)}
)

// toolkitIn tries one thing after another, because slim installations have no version file.
func toolkitIn(p *probe, dir string) (hardware.CUDA, string) {
	if cuda, origin := parsed(firstField(p, dir, toolkitFiles...)); cuda != 0 {
		return cuda, origin
	}
	if cuda, origin := parsed(firstInNames(p, dir+"/lib64", runtimeLibrary)); cuda != 0 {
		return cuda, origin
	}
	version, origin := firstField(p, dir, toolkitHeader)
	if code, err := strconv.Atoi(version); err == nil {
		return hardware.CUDA(code), origin
	}
	// Removing the packages leaves an empty directory behind, whose name proves nothing.
	resolved := p.Resolve(dir)
	if version, ok := strings.CutPrefix(path.Base(resolved), "cuda-"); ok && strings.Contains(version, ".") && len(p.List(dir)) > 0 {
		return parsed(version, resolved)
	}
	return 0, ""
}

// parsed gives zero for what is no version.
func parsed(version, origin string) (hardware.CUDA, string) {
	cuda, _ := hardware.ParseCUDA(version)
	return cuda, origin
}
