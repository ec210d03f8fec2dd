package hardware

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestModelsByTheirUsualSpellings(t *testing.T) {
	for text, want := range map[string]string{
		"H100": "h100", "nvidia-h100": "h100", "Tesla V100": "v100", "nvidia-tesla-t4": "t4", "L40S": "l40s",
		"RTX 4090": "rtx-4090", "rtx4090": "rtx-4090", "4090": "rtx-4090", "NVIDIA GeForce RTX 3080 Ti": "rtx-3080-ti",
		"A6000": "rtx-a6000", "RTX 6000 Ada Generation": "rtx-6000-ada", "Jetson AGX Orin": "jetson-orin",
		"AMD Instinct MI300X": "mi300x", "W7900": "radeon-pro-w7900", "Intel Data Center GPU Max 1550": "max-1550", "Gaudi 2": "gaudi2",
		"Intel Arc Pro B60": "arc-pro-b60", "B50": "arc-pro-b50", "T4G": "t4g",
	} {
		if gpu, err := Builtin().ParseModel(text); gpu.Model != want || err != nil {
			t.Errorf("ParseModel(%q) = %q, %v; want %q", text, gpu.Model, err, want)
		}
	}
	for text, want := range map[string]string{
		"A100-SXM4-80GB": "write a100, and ask for a size",
		"h1000":          `did you mean "h100"`,
		"tesla":          "not a known GPU model",
	} {
		_, err := Builtin().ParseModel(text)
		expect.ErrorContains(t, err, want)
	}
}

func TestEveryRowOfTheTableIsReachable(t *testing.T) {
	seen := map[string]bool{}
	for line := range strings.Lines(builtinTable) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		if gpu, err := Builtin().ParseModel(fields[0]); gpu.Model != fields[0] {
			t.Errorf("%s parses as %q, %v", fields[0], gpu.Model, err)
		}
		for _, id := range fields[4:] {
			if seen[id] {
				t.Errorf("%s is listed twice", id)
			}
			seen[id] = true
		}
	}
}

func TestAnAdminsTableAddsAndOverrides(t *testing.T) {
	catalog, err := Extended("\ufeff# Ours.\r\nR100\t288 Rubin - 10DE:7FFE # new\r\n\r\nrtx4090 48 - 89 10de:2684\r\n")
	expect.NoError(t, err)
	for id, want := range map[string]GPU{
		"10de:7ffe": {NVIDIA, "r100", 288, "rubin", 0},
		"10de:2684": {NVIDIA, "rtx-4090", 48, "", 89},
	} {
		if got, _ := catalog.Lookup(id); got != want {
			t.Errorf("%s is %+v, want %+v", id, got, want)
		}
	}
	if gpu, _ := Builtin().Lookup("10de:2684"); gpu.MemoryGB != 24 {
		t.Error("the built-in catalog changed")
	}
	for table, want := range map[string]string{
		"\nr100 288 10de:7ffe":     "line 2: a row is",
		"r100 288G - - 10de:7ffe":  `memory-gb: "288g"`,
		"r100 - - 9.0 10de:7ffe":   `compute: "9.0"`,
		"r_1 - - - 10de:7ffe":      "letters, digits and inner dashes",
		"r100 - - - 0x10de:0x7ffe": "write it like 10de:2330",
		"r100 - - - 1a03:2000":     "not the id of an NVIDIA, AMD or Intel device",
	} {
		_, err := Extended(table)
		expect.ErrorContains(t, err, want)
	}
}

func TestCUDAForDriver(t *testing.T) {
	for driver, want := range map[string]CUDA{
		"550.144.03": 12040, "550.54.14": 12040, "565.57.01": 12070, "535.54.03": 12020, "430.50": 10010, "387.26": 9010, "": 0,
		// These are older than the toolkit of their branch.
		"550.40.07": 12040, "525.60.11": 12000, "520.56.06": 11080, "450.36.06": 11000, "440.26": 10020,
		"595.80": 13020, "610.57.04": 13030, "999.1": 13030, "361.93.02": 0,
	} {
		if got, ok := CUDAForDriver(driver); got != want || ok != (want != 0) {
			t.Errorf("CUDAForDriver(%s) = %v, %v; want %v", driver, got, ok, want)
		}
	}
}

func TestCUDAEndsWithTheLastVersionForAGPU(t *testing.T) {
	for compute, want := range map[int]CUDA{0: 13000, 30: 10020, 37: 11080, 70: 12090, 75: 13000, 130: 13000} {
		expect.Equal(t, fmt.Sprint("compute ", compute), CUDA(13000).On(compute), want)
	}
}

func TestNewerIDs(t *testing.T) {
	for id, want := range map[string]string{
		"1002:75b0": "mi350x 288", "1002:75b3": "mi355x 288", "1002:75b8": "mi350p 0", "1002:7410": "mi210 64",
		"1002:74a8": "mi308x 192", "1002:74b6": "mi308x 192", "1002:74bc": "mi308x 192",
		"10de:1eb4": "t4g 16", "10de:2c3a": "rtx-pro-4500 32", "10de:2bb9": "rtx-6000d 84", "10de:2bb2": "rtx-pro-6000d 0", "10de:31a1": "gb300 0",
		"10de:26b7": "l20 48", "10de:2336": "h100 64", "10de:2d83": "rtx-5050 8", "10de:25b6": "a16 16", "10de:3182": "b300 269",
		"8086:e211": "arc-pro-b60 24", "8086:e212": "arc-pro-b50 16",
	} {
		gpu, _ := Builtin().Lookup(id)
		expect.Equal(t, id, fmt.Sprint(gpu.Model, " ", gpu.MemoryGB), want)
	}
}

func TestVGPUsAreToldFromWholeCards(t *testing.T) {
	for _, c := range []struct{ id, subsystem, name, want string }{
		{"10de:2236", "", "NVIDIA A10-4Q", "{NVIDIA A10 4} true"},
		{"10de:20b0", "146f", "GRID A100X-1-5CME", "{GRID A100X 5} true"},
		{"10de:20b0", "1479", "", "{ 0} true"},
		{"10de:1db4", "", "GRID V100-8Q", "{GRID V100 8} true"},
		{"10de:1eb8", "1345", "GRID T4-1B4", "{GRID T4 1} true"},
		{"10de:25b6", "1652", "NVIDIA A2-4", "{NVIDIA A2 4} true"},
		{"10de:2bb9", "22ee", "NVIDIA GeForce RTX 3050", "{ 0} true"},
		{"10de:20b0", "147a", "", "{ 0} false"},
		{"10de:20b0", "", "NVIDIA A100-SXM4-40GB", "{ 0} false"},
		{"10de:20b6", "1492", "NVIDIA PG506-232", "{ 0} false"},
		{"10de:232c", "2063", "NVIDIA H20-3e", "{ 0} false"},
		{"10de:7ffe", "1347", "", "{ 0} false"},
	} {
		vgpu, ok := FindVGPU(c.id, c.subsystem, c.name)
		expect.Equal(t, fmt.Sprint(c), fmt.Sprint(vgpu, ok), c.want)
	}
}

func TestParseCUDA(t *testing.T) {
	for text, want := range map[string]string{"12": "12.0", " 12.4 ": "12.4", "v11.8.89": "11.8", "12.10": "12.10"} {
		if got, err := ParseCUDA(text); got.String() != want || err != nil {
			t.Errorf("ParseCUDA(%q) = %v, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"twelve", "12.", "12,4", ">=12", "12040", "0", "12.100"} {
		_, err := ParseCUDA(text)
		expect.ErrorContains(t, err, "write it like 12 or 12.4")
	}
}
