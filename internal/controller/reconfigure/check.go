package reconfigure

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/impact"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
)

// notice is an Event. The zero notice is none.
type notice struct {
	reason  api.ConfigEvent
	message string
}

func notApplied(reason api.ConfigEvent, why string) notice {
	return notice{reason, "The change is not applied: " + why}
}

// judge compares editions without asking Slurm.
type judge struct {
	*store
	release lint.Release
	// elsewhere opens the files that no ConfigMap has.
	elsewhere conf.OpenFunc
}

func (j judge) open(e edition) conf.OpenFunc { return e.files.opener(j.paths(nil), j.elsewhere) }

func (j judge) edit(from, to edition) impact.Edit {
	return impact.Of(impact.Config{Path: j.file, Open: j.open(from)}, impact.Config{Path: j.file, Open: j.open(to)}, j.release)
}

// objection returns what is wrong with the wanted edition, if anything is. What Slurm runs with already is not its fault.
func (j judge) objection(pods fleet) notice {
	if missing := j.missing(); missing != "" {
		return notice{api.ConfigMapMissing, missing + ". Slurm keeps the configuration that it runs with"}
	}
	if ready, has := j.wanted.files[path.Join(path.Dir(j.file), "ready")]; has && !conf.IsReady([]byte(ready)) {
		return notApplied(api.ReconfigureWaiting, `the file "ready" does not say true`)
	}
	before, after := lint.Judge(j.file, j.open(j.good), j.release), lint.Judge(j.file, j.open(j.wanted), j.release)
	includes := j.newIncludes()
	if findings := append(lint.Added(before.Errors, after.Errors), j.checkConfigless(includes, pods)...); len(findings) > 0 {
		return notApplied(api.ConfigInvalid, describe(findings))
	}
	unchecked := j.holder.source != nil && strings.EqualFold(strings.TrimSpace(j.holder.source.Annotations[annotations.Check]), "off")
	if findings := lint.Added(before.Misspellings, after.Misspellings); len(findings) > 0 && !unchecked {
		return notApplied(api.ConfigInvalid, fmt.Sprintf(`%s. If that is meant, set %s: "off" on the ConfigMap until it is applied`, describe(findings), annotations.Check))
	}
	if findings := j.checkLaunched(includes, pods); len(findings) > 0 {
		return notApplied(api.ConfigInvalid, describe(findings))
	}
	return notice{}
}

func describe[T fmt.Stringer](findings []T) string {
	const shown = 3
	var texts []string
	for _, f := range findings[:min(len(findings), shown)] {
		texts = append(texts, f.String())
	}
	if len(findings) > shown {
		texts = append(texts, fmt.Sprintf("and %d more", len(findings)-shown))
	}
	return strings.Join(texts, "; ")
}

func (j judge) statements(e edition, file string) []conf.Statement {
	all, _ := conf.Statements(file, j.open(e)) // The checker reports the errors.
	return all
}

// newIncludes returns the Include lines that the wanted edition adds.
func (j judge) newIncludes() []conf.Statement {
	old := map[string]bool{"": true}
	for _, s := range j.statements(j.good, j.file) {
		old[s.Include] = true
	}
	return slices.DeleteFunc(j.statements(j.wanted, j.file), func(s conf.Statement) bool { return old[s.Include] })
}

// checkConfigless finds the new Includes that slurmctld would not send along.
func (j judge) checkConfigless(includes []conf.Statement, pods fleet) (findings []conf.Finding) {
	serves := slices.ContainsFunc(j.statements(j.wanted, j.file), func(s conf.Statement) bool {
		return len(s.Keys) > 0 && strings.EqualFold(s.Keys[0], "SlurmctldParameters") && strings.Contains(strings.ToLower(s.Values[0]), "enable_configless")
	})
	if !serves || !slices.ContainsFunc(pods, member.isConfigless) {
		return nil
	}
	for _, s := range includes {
		if _, ours := j.wanted.files[s.Target]; ours && strings.Contains(s.Include, "/") {
			findings = append(findings, s.Finding("configless workers get an included file only if it lies beside slurm.conf, and is named without a directory"))
		}
	}
	return findings
}
