package detect

import "strings"

const partitionFile = "/current_compute_partition"

// partitions has how many GPUs each compute partition mode makes of a card. CPX makes
// one of each compute die, of which an MI300X or an MI355X has eight, and no card more.
var partitions = map[string]int{"spx": 1, "dpx": 2, "tpx": 3, "qpx": 4, "cpx": 8}

// inspectAMD adds what amdgpu says of a card: its name, its size and its compute partitions.
// It does not read KFD's topology, which only a container with the GPU may.
func inspectAMD(p *probe, c *card, dir string) {
	c.productOrigin = dir + "/product_name"
	c.product = p.Text(c.productOrigin)
	if c.Model == "mi250" && strings.Contains(c.product, "MI250X") {
		c.Model = "mi250x"
	}

	errors, nominal := len(p.Errors), c.MemoryGB
	modeFile, sizeFile := dir+partitionFile, dir+"/mem_info_vram_total"
	mode, hasMode := p.Read(modeFile)
	mode = strings.ToLower(mode)
	if !hasMode {
		mode = "spx"
	}
	parts := partitions[mode]
	if parts == 0 && mode != "unknown" {
		p.Malformed(modeFile, "a partition mode")
	}
	if parts > 1 {
		c.partition = mode
	}

	// The driver keeps a little back, so the nominal size is the nearest whole one.
	const gibibyte = 1 << 30
	bytes, _ := p.readNumber(sizeFile)
	size := (bytes + gibibyte/2 - 1) / gibibyte
	if parts == 0 || len(p.Errors) > errors {
		c.MemoryGB = 0
		return
	}
	if nominal == 0 {
		nominal, c.memoryOrigin = size, sizeFile
	}
	if c.MemoryGB = nominal / parts; parts > 1 {
		c.memoryOrigin = modeFile
	}
	// A virtual function may be a fraction of its card. An MI300A uses the host's memory, which that file does not show.
	if bytes > 0 && size < c.MemoryGB*9/10 && c.Model != "mi300a" {
		c.MemoryGB, c.memoryOrigin = size, sizeFile
	}
}
