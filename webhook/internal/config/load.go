package config

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/reload"
)

// gpuTableName is the optional file beside the configuration that adds GPU
// models. It is a file of its own because the node source reads it too.
const gpuTableName = "gpus.txt"

// Load reads a configuration file, and the gpus.txt beside it if there is one. With no path it gives the defaults.
func Load(path string) *reload.Files[Config] {
	if path == "" {
		return reload.New(func(reload.ReadFunc) (*Config, error) { return Parse(nil) })
	}
	tablePath := filepath.Join(filepath.Dir(path), gpuTableName)
	return reload.New(func(read reload.ReadFunc) (*Config, error) {
		content, err := read(path)
		if err != nil {
			return nil, err
		}
		table, err := read(tablePath)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		config, err := Parse(content)
		if err != nil {
			return nil, at(path, err)
		}
		config.Catalog, err = hardware.Extended(string(table))
		return config, at(tablePath, err)
	}, path, tablePath)
}
