package detect

import (
	"regexp"
	"slices"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/hardware"
)

var (
	// The proprietary and the open module word their NVRM line differently, but in
	// both the version is the first dotted number.
	nvidiaFiles = []field{
		{"/sys/module/nvidia/version", regexp.MustCompile(`^(\d+\.\d+(?:\.\d+)?)$`)},
		{"/proc/driver/nvidia/version", regexp.MustCompile(`(?m)^NVRM.*?[ \t](\d+\.\d+(?:\.\d+)?)(?:\s|$)`)},
	}
	// Drivers have had three digits since before CUDA.
	l4tRelease = regexp.MustCompile(`^\d{1,2}\.`)
	// driverRoots hold the libraries of the drivers that the GPU Operator and GKE install.
	driverRoots = []string{
		"/run/nvidia/driver/usr/lib/x86_64-linux-gnu", "/run/nvidia/driver/usr/lib/aarch64-linux-gnu",
		"/run/nvidia/driver/usr/lib64", "/home/kubernetes/bin/nvidia/lib64",
	}
	driverLibrary = regexp.MustCompile(`^lib(?:cuda|nvidia-ml)\.so\.(\d{3,}\.\d+(?:\.\d+)?)$`)

	// The modules that come with the kernel have no version of their own.
	moduleVersion = regexp.MustCompile(`^(\d+\.\d+\S*)`)
	otherModules  = map[hardware.Vendor]field{
		hardware.AMD:   {"/sys/module/amdgpu/version", moduleVersion},
		hardware.Intel: {"/sys/module/habanalabs/version", moduleVersion},
	}
)

// driver gives the main vendor's loaded driver, and the CUDA version that each NVIDIA card can run.
func driver(p *probe) {
	version, origin := nvidiaDriver(p)
	if isJetson(p) || l4tRelease.MatchString(version) {
		// Here the module's version is L4T's, and the driver comes with the toolkit.
		cuda, origin := hostToolkit(p)
		setCUDA(p, cuda, origin)
		return
	}
	found := p.inventory(p)
	if len(found.main) == 0 {
		return
	}
	if nvidia := ofVendor(found.usable, hardware.NVIDIA); len(nvidia) > 0 {
		cuda, _ := hardware.CUDAForDriver(version)
		for _, c := range nvidia {
			cuda = cuda.On(c.Compute)
		}
		setCUDA(p, cuda, origin)
	}
	if vendor := found.main[0].Vendor; vendor != hardware.NVIDIA {
		version, origin = firstField(p, "", otherModules[vendor])
	}
	p.set(labels.GPUDriver, version, origin)
}

func nvidiaDriver(p *probe) (version, origin string) {
	if version, origin = firstField(p, "", nvidiaFiles...); version != "" {
		return version, origin
	}
	// Libraries on the disk are no loaded driver, if the kernel shows that there is none.
	if modules := p.List("/sys/module"); len(modules) > 0 && !slices.Contains(modules, "nvidia") {
		return "", ""
	}
	p.avoidShares()
	for _, dir := range driverRoots {
		if version, origin = firstInNames(p, dir, driverLibrary); version != "" {
			break
		}
	}
	return version, origin
}

func setCUDA(p *probe, cuda hardware.CUDA, origin string) {
	for key, value := range cuda.Labels() {
		p.set(key, value, origin)
	}
}
