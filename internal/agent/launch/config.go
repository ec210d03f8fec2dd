package launch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/devices"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// configuration is the slurm.conf that slurmd would read. It is zero for a configless slurmd.
type configuration struct {
	conf.Config
	path string
	// gres is the user's gres.conf, without comments and continued lines.
	gres string
}

func (l *Launcher) readConfig(options map[string]string) configuration {
	if options["--conf-server"] != "" {
		return configuration{}
	}
	paths := []string{"/etc/slurm/slurm.conf", "/usr/local/etc/slurm.conf"}
	if named := cmp.Or(options["-f"], l.Getenv("SLURM_CONF")); named != "" {
		paths = []string{named}
	}
	for _, path := range paths {
		if path, err := filepath.Abs(path); err == nil && exists(path) {
			gres, _ := os.ReadFile(filepath.Join(filepath.Dir(path), gresConf)) // There need not be one.
			return configuration{*conf.Parse(path, conf.OpenFile), path, commentOrContinuation.ReplaceAllString(string(gres), " ")}
		}
	}
	return configuration{}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// optionalFiles are those that slurmd looks for beside slurm.conf. They get a link even if they do not exist yet.
var optionalFiles = []string{
	"acct_gather.conf", "cgroup.conf", "cli_filter.lua", "helpers.conf", "job_container.conf", "mpi.conf", "namespace.yaml",
	"oci.conf", "plugstack.conf", "slurm.jwks", "slurm.key", "topology.conf", "topology.yaml",
}

const gresConf = "gres.conf"

// writeConfig returns the path of a slurm.conf that has our gres.conf beside it, which is the only place where slurmd looks.
// The other files there are links, so that slurmd still sees every edit.
func (l *Launcher) writeConfig(config configuration, gpus []gpu) (string, error) {
	if config.path == "" {
		l.warn("slurmd has no local slurm.conf, so the controller's gres.conf must name the GPUs' files or detect them")
		return "", nil
	}
	if len(gpus) > 0 && !slices.Contains(config.GresTypes, "gpu") {
		l.warn("%s lacks GresTypes=gpu, so no job can ask for this Pod's GPUs", config.path)
	}
	// Anybody may write to an emptyDir, and a job must not change what slurmd reads. Only root has jobs of other users.
	_ = os.Chmod(l.Dir, 0o755) //nolint:gosec // It is a directory.
	from, to := filepath.Dir(config.path), filepath.Join(l.Dir, "conf")
	entries, err := os.ReadDir(from)
	if err := errors.Join(err, os.RemoveAll(to), os.Mkdir(to, 0o755)); err != nil { //nolint:gosec // Jobs read the configuration.
		return "", err
	}
	names := slices.Clone(optionalFiles)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if name != gresConf {
			err = errors.Join(err, os.Symlink(filepath.Join(from, name), filepath.Join(to, name)))
		}
	}
	content := gresLines(gpus) + otherResources(config.gres)
	return filepath.Join(to, filepath.Base(config.path)), errors.Join(err, os.WriteFile(filepath.Join(to, gresConf), []byte(content), 0o644)) //nolint:gosec // Jobs read it.
}

// envFlags make Slurm set the variable that a runtime reads, and no other: ROCm would apply both its own and CUDA's.
var envFlags = map[devices.Runtime]string{devices.CUDA: "nvidia_gpu_env", devices.ROCm: "amd_gpu_env", devices.LevelZero: "intel_gpu_env"}

func gresLines(gpus []gpu) string {
	// Slurm wants the same flags on every line.
	var flags []string
	for _, g := range gpus {
		if flag := envFlags[g.Runtime]; flag != "" && !slices.Contains(flags, flag) {
			flags = append(flags, flag)
		}
	}
	var lines strings.Builder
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
)

// otherResources returns the lines of the user's gres.conf that are not about GPUs.
func otherResources(own string) string {
	lines := slices.Collect(strings.Lines(own))
	return strings.Join(slices.DeleteFunc(lines, aboutGPUs.MatchString), "")
}
