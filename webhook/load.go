package webhook

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/slurmgate/slurmgate/internal/hardware"
)

// gpuTableName is the optional file beside the configuration that adds GPU
// models. It is a file of its own because the node source reads it too.
const gpuTableName = "gpus.txt"

// LoadConfig reads a configuration file, and the gpus.txt beside it if there
// is one. With no path it gives the defaults.
func LoadConfig(path string) (*Config, error) { return readSnapshot(path).parse() }

// snapshot is the content of the configuration's files, or why there is none.
type snapshot struct{ path, config, gpus, failure string }

func gpuTablePath(config string) string { return filepath.Join(filepath.Dir(config), gpuTableName) }

func readSnapshot(path string) snapshot {
	if path == "" {
		return snapshot{}
	}
	config, configErr := os.ReadFile(path) //nolint:gosec // The caller names the file.
	gpus, gpusErr := os.ReadFile(gpuTablePath(path))
	if errors.Is(gpusErr, fs.ErrNotExist) {
		gpusErr = nil
	}
	if err := errors.Join(configErr, gpusErr); err != nil {
		return snapshot{failure: err.Error()}
	}
	return snapshot{path: path, config: string(config), gpus: string(gpus)}
}

func (s snapshot) parse() (*Config, error) {
	if s.failure != "" {
		return nil, errors.New(s.failure)
	}
	config, err := ParseConfig([]byte(s.config))
	if err != nil {
		return nil, at(s.path, err)
	}
	if config.catalog, err = hardware.Extended(s.gpus); err != nil {
		return nil, at(gpuTablePath(s.path), err)
	}
	return config, nil
}
