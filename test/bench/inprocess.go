package main

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/benchmark/parse"

	"github.com/slurmgate/slurmgate/test/bench/admit"
)

// timing is what rounds of one of Go's benchmarks gave.
type timing struct {
	microseconds  samples
	bytes, allocs uint64
}

func (t timing) milliseconds() (all samples) {
	for _, sample := range t.microseconds {
		all = append(all, sample/1000)
	}
	return all
}

// goBenchmarks runs a package's benchmarks on one core, in short rounds so that they take turns. The keys are the sub-benchmarks' names.
func (b *bench) goBenchmarks(pkg, name, each string, rounds int) map[string]timing {
	dir := must(os.MkdirTemp("", "bench"))
	defer os.RemoveAll(dir)
	program, timings := filepath.Join(dir, "test"), map[string]timing{}
	b.output("go", "test", "-c", "-o", program, pkg)
	for range b.repeats(rounds) {
		output := b.output(program, "-test.run=^$", "-test.bench=^"+name+"$", "-test.cpu=1", "-test.benchtime="+each)
		for fullName, results := range must(parse.ParseSet(bytes.NewReader(output))) {
			key, r := strings.TrimPrefix(fullName, name+"/"), results[0]
			timings[key] = timing{append(timings[key].microseconds, r.NsPerOp/1000), r.AllocedBytesPerOp, r.AllocsPerOp}
		}
	}
	return timings
}

func (b *bench) output(program string, args ...string) []byte {
	command := exec.CommandContext(b.ctx, program, args...)
	command.Stderr = os.Stderr
	return must(command.Output())
}

// handler times each way from the HTTP request to the reply, through controller-runtime's HTTP handler. The typical Pod has 5
// KB, and the larger Pods have more environment variables. Ratios are taken round by round, and then their median.
func (b *bench) handler() []table {
	timings := b.goBenchmarks("./webhook/internal/admission", "BenchmarkAdmit", "100ms", 40)
	t := table{{"Pod", "Handler", "µs: median (quartiles)", "p95", "Allocations", "KiB", "Time, against the fixed patch", "Time, against slurmgate"}}
	for _, size := range admit.Sizes {
		of := func(name string) timing { return timings[size.String()+"/"+name] }
		for _, row := range [][2]string{{"fixed", "Fixed patch"}, {"slurmgate", "slurmgate"}, {"defaulter", "`Defaulter`"}} {
			own := of(row[0])
			t.add(fmt.Sprint(int(size), " KB"), row[1], own.microseconds.summary(), figure(own.microseconds.quantile(0.95)), count(int(own.allocs)), count(int(own.bytes>>10)),
				figure(own.microseconds.over(of("fixed").microseconds).median()), figure(own.microseconds.over(of("slurmgate").microseconds).median()))
		}
	}
	return []table{t}
}

// limits times Pods that are each at one limit, and filled up with text to the 3 MiB that the API server takes. The time
// includes garbage collection. The memory is all that is allocated, and so more than the peak.
func (b *bench) limits() []table {
	timings := b.goBenchmarks("./webhook/internal/admission", "BenchmarkCostliestPod", "2x", 7)
	t := table{{"A Pod of 3 MiB, at the limit for", "ms: median (quartiles)", "p95", "MiB allocated"}}
	for _, name := range slices.Sorted(maps.Keys(timings)) {
		milliseconds := timings[name].milliseconds()
		t.add(strings.ReplaceAll(name, "_", " "), milliseconds.summary(), figure(milliseconds.quantile(0.95)), count(int(timings[name].bytes>>20)))
	}
	return []table{t}
}

func (b *bench) growth() []table {
	t := table{{"Work", "Nodes", "ms: median (quartiles)", "p95", "KiB allocated"}}
	for _, work := range []struct {
		title, pkg, name string
		sizes            []int
	}{
		{"Checking a slurm.conf with a line for each node", "./internal/slurm/conf", "BenchmarkParse", []int{500, 5_000, 50_000}},
		{"The cluster source's refresh, with 50 partitions", "./internal/controller/nodefeatures", "BenchmarkRefresh", []int{500, 5_000}},
	} {
		timings := b.goBenchmarks(work.pkg, work.name, "200ms", 15)
		for _, size := range work.sizes {
			own := timings[fmt.Sprint(size, "-nodes")]
			milliseconds := own.milliseconds()
			t.add(work.title, count(size), milliseconds.summary(), figure(milliseconds.quantile(0.95)), count(int(own.bytes>>10)))
		}
	}
	return []table{t}
}
