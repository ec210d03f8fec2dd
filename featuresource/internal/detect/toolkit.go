package detect

import (
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/labels"
)

// toolkit gives the CUDA toolkit that is installed on the host.
func toolkit(p *probe) {
	if cuda, origin := hostToolkit(p); cuda != 0 {
		p.set(labels.CUDAToolkit, cuda.String(), origin)
	}
}

// hostToolkit returns the default toolkit or, if there is none, the newest.
func hostToolkit(p *probe) (newest hardware.CUDA, origin string) {
	for _, dir := range []string{"/usr/local/cuda", "/opt/cuda"} {
		if cuda, origin := toolkitIn(p, dir); cuda != 0 {
			return cuda, origin
		}
	}
	for _, name := range p.List("/usr/local") {
		if strings.HasPrefix(name, "cuda-") {
			if cuda, from := toolkitIn(p, "/usr/local/"+name); cuda > newest {
				newest, origin = cuda, from
			}
		}
	}
	return newest, origin
}

var (
	// version.json took the place of version.txt in CUDA 11.1.
	toolkitFiles = []versionFile{
		{"/version.json", regexp.MustCompile(`"cuda"\s*:\s*\{[^}]*"version"\s*:\s*"(\d+\.\d+)[."]`)},
		{"/version.txt", regexp.MustCompile(`CUDA Version (\d+\.\d+)`)},
	}
	toolkitHeader  = []versionFile{{"/include/cuda.h", regexp.MustCompile(`#define\s+CUDA_VERSION\s+(\d{4,5})\b`)}}
	runtimeLibrary = regexp.MustCompile(`^libcudart\.so\.(\d+\.\d+)\.\d+$`)
	toolkitFolder  = regexp.MustCompile(`^cuda-(\d+\.\d+)$`)
)

// toolkitIn tries one thing after another, because slim installations have no version file.
func toolkitIn(p *probe, dir string) (hardware.CUDA, string) {
	version, origin := firstVersion(p, dir, toolkitFiles)
	if cuda, err := hardware.ParseCUDA(version); err == nil {
		return cuda, origin
	}
	for _, name := range p.List(dir + "/lib64") {
		if cuda, ok := cudaInName(runtimeLibrary, name); ok {
			return cuda, dir + "/lib64/" + name
		}
	}
	version, origin = firstVersion(p, dir, toolkitHeader)
	if code, err := strconv.Atoi(version); err == nil {
		return hardware.CUDA(code), origin
	}
	// Removing the packages leaves an empty folder behind, whose name proves nothing.
	resolved, _ := p.Resolve(dir)
	if cuda, ok := cudaInName(toolkitFolder, path.Base(resolved)); ok && len(p.List(dir)) > 0 {
		return cuda, resolved
	}
	return 0, ""
}

func cudaInName(pattern *regexp.Regexp, name string) (hardware.CUDA, bool) {
	match := pattern.FindStringSubmatch(name)
	if match == nil {
		return 0, false
	}
	cuda, err := hardware.ParseCUDA(match[1])
	return cuda, err == nil
}
