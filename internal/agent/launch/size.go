package launch

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Size is the part of a node's shape that follows its container's limits. Zero is not known.
type Size struct{ CPUs, MemoryMiB int64 }

// SizeIn returns the size in a value of --conf.
func SizeIn(conf string) (s Size) {
	node := parseNodeConf(conf)
	s.CPUs, _ = strconv.ParseInt(node.get("CPUs"), 10, 64)
	s.MemoryMiB, _ = strconv.ParseInt(node.get("RealMemory"), 10, 64)
	return s
}

var sizeWord = regexp.MustCompile(`\b(CPUs|CoresPerSocket|RealMemory)=\d+\b`)

// Resized returns arguments or variables with another size. Only a number of one of the earlier sizes is replaced, since any other is the user's own.
func Resized(texts []string, earlier []Size, now Size) []string {
	replacements := map[string]string{}
	for _, was := range earlier {
		for key, values := range map[string][2]int64{"CPUs": {was.CPUs, now.CPUs}, "CoresPerSocket": {was.CPUs, now.CPUs}, "RealMemory": {was.MemoryMiB, now.MemoryMiB}} {
			if values[1] > 0 {
				replacements[fmt.Sprint(key, "=", values[0])] = fmt.Sprint(key, "=", values[1])
			}
		}
	}
	texts = slices.Clone(texts)
	for i, text := range texts {
		texts[i] = sizeWord.ReplaceAllStringFunc(text, func(word string) string {
			if other, ok := replacements[word]; ok {
				return other
			}
			return word
		})
	}
	return texts
}

// WithMemory gives a dynamic slurmd a RealMemory, unless it has one. It would otherwise declare the whole machine's.
func WithMemory(args []string, mebibytes int64) []string {
	options := slurm.Slurmd.Options(args)
	if _, dynamic := options["-Z"]; !dynamic || mebibytes == 0 || parseNodeConf(options["--conf"]).has("RealMemory") {
		return args
	}
	// The last --conf counts.
	return append(slices.Clip(args), "--conf", strings.TrimSpace(fmt.Sprint(options["--conf"], " RealMemory=", mebibytes)))
}
