package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/cli/manifest"
	"github.com/slurmgate/slurmgate/internal/configcheck"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
	"github.com/slurmgate/slurmgate/internal/text"
)

// checkInput is one slurm.conf, with the way to its includes and the files beside it.
type checkInput struct {
	path string
	open conf.OpenFunc
}

// kindKey is in every manifest, and outside comments in no slurm.conf.
var kindKey = regexp.MustCompile(`(?m)^(?:[^#=\n]*[\s{,])?"?kind"?\s*:|\A\s*\{"`)

// readCheckInputs reads a directory, a slurm.conf, or those in a manifest's ConfigMaps. A file that cannot be read is the parser's to report.
func readCheckInputs(file string, stdin io.Reader) ([]checkInput, error) {
	if info, err := os.Stat(file); err == nil && info.IsDir() && file != "-" {
		main := filepath.Join(file, lint.MainFile)
		return []checkInput{{main, func(name string) (io.ReadCloser, error) { return openInclude(main, name) }}}, nil
	}
	content, readErr := readLimited(file, stdin)
	if kindKey.MatchString(text.Decode(content)) {
		return configMapInputs(file, content)
	}
	main := filepath.Clean(file)
	if readErr == nil && slices.Contains(lint.FileNames, filepath.Base(file)) {
		main = filepath.Join(filepath.Dir(file), lint.MainFile)
	}
	return []checkInput{{main, func(name string) (io.ReadCloser, error) {
		if name == filepath.Clean(file) {
			return io.NopCloser(bytes.NewReader(content)), readErr
		}
		// One file need not lie with the others that a Pod will get, and standard input has none beside it.
		isBeside := filepath.Dir(name) == filepath.Dir(main) && slices.Contains(lint.FileNames, filepath.Base(name))
		if _, err := os.Stat(name); isBeside && (file == "-" || errors.Is(err, fs.ErrNotExist)) {
			return nil, conf.NotMountedError("is not beside the file")
		}
		return openInclude(main, name)
	}}}, nil
}

// readLimited reads just enough for the parser to see that a file is too large.
func readLimited(file string, stdin io.Reader) ([]byte, error) {
	if file != "-" {
		opened, err := os.Open(file) //nolint:gosec // The user names the file, which may well be a pipe.
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		stdin = opened
	}
	return io.ReadAll(io.LimitReader(stdin, conf.MaxBytes+1))
}

// openInclude lets files be checked away from where they will be mounted. For /etc/slurm, a file beside
// the main one comes first. For other directories it stands in only for a file that does not exist.
func openInclude(main, name string) (io.ReadCloser, error) {
	inside, usual := strings.CutPrefix(name, "/etc/slurm/")
	if !usual {
		inside = filepath.Base(name)
	}
	beside := filepath.Join(filepath.Dir(main), inside)
	if main == "-" || !filepath.IsAbs(name) || beside == filepath.Clean(main) {
		return conf.OpenFile(name)
	}
	if usual {
		name, beside = beside, name
	}
	file, err := conf.OpenFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return conf.OpenFile(beside)
	}
	return file, err
}

func configMapInputs(file string, content []byte) (inputs []checkInput, err error) {
	if len(content) > conf.MaxBytes {
		return nil, fmt.Errorf("%s: the manifest is over 16 MiB, which is the limit", file)
	}
	documents, err := manifest.Parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	for _, document := range documents {
		for _, configMap := range document.ConfigMaps {
			if files := configcheck.FilesOf(configMap); files != nil {
				inputs = append(inputs, checkInput{path.Join("configmap", configMap.Name, lint.MainFile), files.Opener()})
			}
		}
	}
	if inputs == nil {
		return nil, fmt.Errorf("%s: the manifest has no ConfigMap with the key %s", file, lint.MainFile)
	}
	return inputs, nil
}
