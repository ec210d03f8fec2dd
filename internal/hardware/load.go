package hardware

import (
	"fmt"

	"github.com/slurmgate/slurmgate/internal/reload"
)

// Load reads an admin's file of more GPU models. An empty path gives the built-in catalog.
func Load(path string) *reload.Files[Catalog] {
	if path == "" {
		return reload.New(func(reload.ReadFunc) (*Catalog, error) { return Builtin(), nil })
	}
	return reload.New(func(read reload.ReadFunc) (*Catalog, error) {
		content, err := read(path)
		if err != nil {
			return nil, err
		}
		catalog, err := Extended(string(content))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return catalog, nil
	}, path)
}
