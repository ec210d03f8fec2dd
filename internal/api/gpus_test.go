package api_test

import (
	"fmt"
	"testing"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestGPUsAreReadAsTheyAreWritten(t *testing.T) {
	for text, want := range map[string]string{
		"none":                                 "none",
		" None\r\n":                            "none",
		"nvidia:h100:2":                        "nvidia:h100:2",
		"amd::all":                             "amd::all",
		"nvidia:shared:2,nvidia:h100_shared:4": "nvidia:h100_shared:4,nvidia:shared:2",
		"nvidia:3g.40gb:1, NVIDIA:1g.10gb.me:2,intel:gaudi2:8": "intel:gaudi2:8,nvidia:1g.10gb.me:2,nvidia:3g.40gb:1",
	} {
		allocations, err := api.ParseGPUs(text)
		expect.NoError(t, err)
		expect.Equal(t, text, api.FormatGPUs(allocations), want)
	}
	allocations, _ := api.ParseGPUs("amd:mi300x_cpx:all")
	expect.Equal(t, "the allocation", allocations[0], api.GPUAllocation{Vendor: "amd", Type: "mi300x_cpx", Count: api.AllGPUs})
	allocations, _ = api.ParseGPUs("nvidia:1g.10gb_shared:2,nvidia:shared:1")
	expect.Equal(t, "replicas", allocations[0], api.GPUAllocation{Vendor: "nvidia", Type: "1g.10gb", Count: 2, Shared: true})
	expect.Equal(t, "replicas of an unknown GPU", allocations[1], api.GPUAllocation{Vendor: "nvidia", Count: 1, Shared: true})
}

func TestBadGPUsAreRefused(t *testing.T) {
	for _, text := range []string{"", "nvidia:2", "nvidia:h100:0", "nvidia:h100:-1", "matrox::1", "nvidia:a b:1", "nvidia::1,", "none,amd::1", "amd::99999999999"} {
		_, err := api.ParseGPUs(text)
		expect.Contains(t, fmt.Sprint(err), "is not VENDOR:TYPE:COUNT")
	}
}
