package reconfigure

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// rehearse has the image's own scontrol read the wanted edition, before any user's command does. That finds what the
// checker cannot know: the keys of a newer Slurm, a plugin that the image lacks, or an address that leads nowhere.
func (p *pass) rehearse(ctx context.Context, needsRestart bool) (notice, error) {
	stage, err := os.MkdirTemp(p.Scratch, "slurmgate-")
	if err != nil {
		return notice{}, err
	}
	defer os.RemoveAll(stage)
	if err := p.stage(stage); err != nil {
		return notice{}, err
	}
	try := func(slurm scontrol.Cluster) error {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		err := slurm.ReadsConfig(ctx)
		if err == nil && p.askErr == nil && !needsRestart {
			_, err = slurm.Loaded(ctx)
		}
		return err
	}
	// A restart may bring another image, with other plugins. What also fails with the present files is not the edit's fault.
	err = try(p.Slurm.WithConfig(path.Join(stage, p.File)))
	if err == nil || needsRestart && !strings.Contains(err.Error(), "configuration file") || try(p.Slurm) != nil {
		return notice{}, nil
	}
	return notApplied(api.ConfigInvalid, "with it, "+strings.ReplaceAll(err.Error(), stage, "")), nil
}

var includeLine = regexp.MustCompile(`(?im)^include[ \t]+[^\s#]+`)

// stage writes the wanted files below a directory, and points their Include lines at each other.
func (p *pass) stage(root string) (err error) {
	targets := map[string]string{}
	for _, s := range p.judge().statements(p.wanted, p.File) {
		if _, ours := p.wanted.files[s.Target]; ours {
			s.Target = path.Join(root, s.Target)
		}
		targets[s.Include] = s.Target
	}
	for name, content := range p.wanted.files {
		content = includeLine.ReplaceAllStringFunc(content, func(line string) string {
			if target := targets[strings.Fields(line)[1]]; target != "" {
				return "Include " + target
			}
			return line
		})
		name = path.Join(root, name)
		err = errors.Join(err, os.MkdirAll(path.Dir(name), 0o700), os.WriteFile(name, []byte(content), 0o600))
	}
	// Slurm also looks for its keys beside slurm.conf.
	dir, ours := path.Dir(p.File), p.paths(nil)
	entries, _ := os.ReadDir(dir) // Without the directory there is nothing to link.
	for _, entry := range entries {
		if name := path.Join(dir, entry.Name()); !slices.Contains(ours, name) {
			if linkErr := os.Symlink(name, path.Join(root, name)); !errors.Is(linkErr, fs.ErrExist) {
				err = errors.Join(err, linkErr)
			}
		}
	}
	return err
}
