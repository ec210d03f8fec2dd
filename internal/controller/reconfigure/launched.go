package reconfigure

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/text"
)

const gresConf = "gres.conf"

// gpuLine returns the first line about GPUs in an edition's gres.conf.
func (j judge) gpuLine(e edition) (conf.Statement, bool) {
	for _, s := range j.statements(e, path.Join(path.Dir(j.file), gresConf)) {
		for i, key := range s.Keys {
			if strings.EqualFold(key, "AutoDetect") || strings.EqualFold(key+"="+s.Values[i], "Name=gpu") {
				return s, true
			}
		}
	}
	return conf.Statement{}, false
}

// checkLaunched finds what would end a slurmd of run-slurmd. That reads a directory of links, which only the agent keeps current.
func (j judge) checkLaunched(includes []conf.Statement, pods fleet) (findings []conf.Finding) {
	names := pods.names(func(m member) bool { return m.hasFixedLinks })
	for _, s := range includes {
		if strings.HasPrefix(path.Clean(s.Include), "../") && slices.ContainsFunc(pods, member.isWorker) {
			findings = append(findings, s.Finding(fmt.Sprintf("a running worker of run-slurmd would not find %.80s. Write Include %.200s", s.Include, s.Target)))
		} else if !path.IsAbs(s.Include) && len(names) > 0 {
			findings = append(findings, s.Finding(fmt.Sprintf("%s has run-slurmd without the agent, and would not find %.80s. Write Include %.200s", text.Some(names), s.Include, s.Target)))
		}
	}
	_, had := j.gpuLine(j.good)
	if s, has := j.gpuLine(j.wanted); has && !had && len(names) > 0 {
		findings = append(findings, s.Finding(text.Some(names)+" has run-slurmd without the agent, and may read this line without having a GPU. run-slurmd needs no line on GPUs, so remove it"))
	}
	return findings
}
