package reconfigure

import (
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

const gresConf = "gres.conf"

// gpuLine returns the first line about GPUs in the gres.conf beside file. run-slurmd keeps such lines from slurmd.
func (f files) gpuLine(file string) (conf.Statement, bool) {
	name := path.Join(path.Dir(file), gresConf)
	// The opener has only this file, because run-slurmd does not follow the Includes of gres.conf.
	o, _ := readOutline(name, func(wanted string) (io.ReadCloser, error) {
		if wanted != name {
			return nil, conf.ErrNotMounted
		}
		return io.NopCloser(strings.NewReader(f[name])), nil
	})
	for _, s := range o {
		for i, key := range s.Keys {
			if strings.EqualFold(key, "AutoDetect") || strings.EqualFold(key+"="+s.Values[i], "Name=gpu") {
				return s, true
			}
		}
	}
	return conf.Statement{}, false
}

// checkLaunched finds what would end a slurmd of run-slurmd, which decides only at its start whether
// slurmd reads a directory of links, and which files are in that.
func checkLaunched(file string, o outline, e edition, rec *record, pods fleet) (findings []conf.Finding) {
	for _, s := range o {
		since := rec.Since[s.Target]
		if since.IsZero() || path.IsAbs(s.Include) {
			continue
		}
		if names := pods.names(func(m member) bool { return m.hasLinks(rec) && m.launchedBefore(since) }); len(names) > 0 {
			findings = append(findings, s.Finding(fmt.Sprintf("the slurmd of %s started before %.80s existed, and would not find it. Write Include %.200s, or restart those workers",
				some(names), s.Include, s.Target)))
		}
	}
	if s, has := e.files.gpuLine(file); has {
		if names := pods.names(func(m member) bool { return !m.mayHaveGPUs() && m.launchedBefore(*rec.GPULines) }); len(names) > 0 {
			findings = append(findings, s.Finding("the slurmd of "+some(names)+" has no GPU, and would read this line. run-slurmd needs no line on GPUs: remove it, or restart those workers"))
		}
	}
	return findings
}
