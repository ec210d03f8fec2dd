package launch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/slurmgate/slurmgate/internal/devices"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// configuration is the slurm.conf that slurmd would read. It is zero for a configless slurmd.
type configuration struct {
	conf.Config
	path string
	// files counts those that could be opened, with the included ones.
	files int
	// pinsJobs is set by task/affinity or ConstrainCores.
	pinsJobs bool
}

// FindConfig returns the path of the slurm.conf that a slurmd reads. It is empty for a configless slurmd.
// variable is that slurmd's SLURM_CONF, and dir is its working directory.
func FindConfig(options map[string]string, variable, dir string) string {
	if options["--conf-server"] != "" {
		return ""
	}
	paths := []string{"/etc/slurm/slurm.conf", "/usr/local/etc/slurm.conf"}
	if named := cmp.Or(options["-f"], variable); filepath.IsAbs(named) {
		paths = []string{named}
	} else if named != "" {
		paths = []string{filepath.Join(dir, named)}
	}
	for _, path := range paths {
		if path, err := filepath.Abs(path); err == nil && exists(path) {
			return path
		}
	}
	return ""
}

func readConfig(path string) (c configuration) {
	if c.path = path; path == "" {
		return c
	}
	c.Config = *conf.Parse(path, func(name string) (io.ReadCloser, error) {
		file, err := conf.OpenFile(name)
		if err == nil {
			c.files++
		}
		return file, err
	})
	c.pinsJobs = conf.ReadConfinement(path, conf.OpenFile).Cores
	return c
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

const gresConf = "gres.conf"

// readGres returns the gres.conf in a directory. There need not be one.
func readGres(dir string) (string, error) {
	content, err := os.ReadFile(filepath.Join(dir, gresConf)) //nolint:gosec // It lies beside slurm.conf.
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(content), err
}

// writeConfig returns the path of a slurm.conf that has our gres.conf beside it. It is empty if slurmd is to read the user's.
// A worker without GPUs gets one too, because an edit may add lines about GPUs to the user's gres.conf.
func (l *Launcher) writeConfig(config configuration, gpus []gpu, shards int) (string, error) {
	if config.path == "" {
		if len(gpus) > 0 {
			l.warn("slurmd has no local slurm.conf, so the controller's gres.conf must name the GPUs' files or detect them")
		}
		return "", nil
	}
	if len(gpus) > 0 && !slices.Contains(config.GresTypes, "gpu") {
		l.warn("%s lacks GresTypes=gpu, so no job can ask for this Pod's GPUs", config.path)
	}
	path, err := LinksIn(l.Dir).create(config.path, gresLines(gpus, shards))
	if err == nil && readConfig(path).files < config.files {
		err = fmt.Errorf("an Include in %s leaves its directory by a relative path; write the absolute path", config.path)
	}
	if err == nil {
		return path, nil
	}
	if users, _ := readGres(filepath.Dir(config.path)); len(gpus) > 0 || aboutGPUs.MatchString(strings.Join(linesOf(users), "")) {
		return "", fmt.Errorf("cannot give slurmd a gres.conf of its own: %w", err)
	}
	l.warn("slurmd reads your own gres.conf, so add no line about GPUs to that: %v", err)
	return "", nil
}

// envFlags make Slurm set the variable that a runtime reads, and no other: ROCm would apply both its own and CUDA's.
var envFlags = map[devices.Runtime]string{devices.CUDA: "nvidia_gpu_env", devices.ROCm: "amd_gpu_env", devices.LevelZero: "intel_gpu_env"}

// shardLine begins the gres.conf of a worker that has shards, and no other.
const shardLine = "Name=shard Count="

func gresLines(gpus []gpu, shards int) string {
	// Slurm wants the same flags on every line.
	var flags []string
	for _, g := range gpus {
		if flag := envFlags[g.Runtime]; flag != "" && !slices.Contains(flags, flag) {
			flags = append(flags, flag)
		}
	}
	var lines strings.Builder
	if shards > 0 {
		fmt.Fprintln(&lines, shardLine+strconv.Itoa(shards))
	}
	lines.WriteString("AutoDetect=off\n")
	for _, g := range gpus {
		line := "Name=gpu"
		if g.slurmType != "" {
			line += " Type=" + g.slurmType
		}
		key := "File"
		if len(g.Files) > 1 {
			key = "MultipleFiles"
		}
		fmt.Fprintf(&lines, "%s %s=%s Flags=%s\n", line, key, strings.Join(g.Files, ","), cmp.Or(strings.Join(flags, ","), "no_gpu_env"))
	}
	return lines.String()
}

var (
	commentOrContinuation = regexp.MustCompile(`#.*|\\\s*\n`)
	aboutGPUs             = regexp.MustCompile(`(?i)\bAutoDetect\s*=|\bName\s*=\s*"?gpu"?(\s|$)`)
	aboutShards           = regexp.MustCompile(`(?i)\bName\s*=\s*"?shard"?(\s|$)`)
)

// linesOf returns the lines of a gres.conf, without comments, and with continued lines joined.
func linesOf(gres string) []string {
	return slices.Collect(strings.Lines(commentOrContinuation.ReplaceAllString(gres, " ")))
}

// mergeGres returns the lines about GPUs from the worker's own gres.conf, and the other lines from the user's.
// The shards count as GPUs if the worker has its own.
func mergeGres(own, users string) string {
	isOwn := func(line string) bool {
		return aboutGPUs.MatchString(line) || strings.HasPrefix(own, shardLine) && aboutShards.MatchString(line)
	}
	kept := slices.DeleteFunc(linesOf(own), func(line string) bool { return !isOwn(line) })
	return strings.Join(append(kept, slices.DeleteFunc(linesOf(users), isOwn)...), "")
}
