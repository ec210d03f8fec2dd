// Package powersave writes the lines that slurm.conf and gres.conf lack for elastic workers. What users have written stays in force.
package powersave

import (
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
)

// heading stands before the added lines.
const heading = "# slurmgate has added the lines below, for the elastic workers."

// settings are added unless slurm.conf has the key.
var settings = [][2]string{
	// Slurm needs the programs, but the worker controller does their work.
	{"ResumeProgram", "/bin/true"},
	{"SuspendProgram", "/bin/true"},
	// The autoscalers wait 15 minutes for a machine. The rest is for its images.
	{"ResumeTimeout", "1200"},
	// Slurm 26.05 saves no power without it. It is so long that the other nodes stay up.
	{"SuspendTime", "1000000000"},
	{"ResumeRate", "0"},
	{"SuspendRate", "0"},
}

// Controller is the slurmctld that the lines are for.
type Controller struct {
	Release lint.Release
	// HasProlog is set if its Pod is known to have api.WaitForNodesPath.
	HasProlog bool
}

// SlurmLines returns what slurm.conf lacks, given its statements.
func SlurmLines(statements []conf.Statement, c Controller, pools Pools) (lines []string) {
	if len(pools) == 0 {
		return nil
	}
	written := globalsOf(statements)
	for _, s := range settings {
		if written.last(s[0]) == "" {
			lines = append(lines, s[0]+"="+s[1])
		}
	}
	// Slurm takes the last line of a key, so that must repeat the user's items.
	extend := func(key string, items ...string) {
		own := slurm.SplitList(written.last(key))
		missing := slices.DeleteFunc(items, func(item string) bool {
			return slices.ContainsFunc(own, func(other string) bool { return nameOf(other) == nameOf(item) })
		})
		if len(missing) > 0 {
			lines = append(lines, key+"="+quote(strings.Join(append(own, missing...), ",")))
		}
	}
	parameters := []string{"power_save_interval=0"}
	if c.Release < 2311 {
		parameters = append(parameters, "cloud_reg_addrs")
	}
	extend("SlurmctldParameters", parameters...)
	extend("GresTypes", pools.GresTypes()...)
	if c.Release < 2302 {
		extend("PrivateData", "cloud")
	}
	// Before Slurm 24.05, a second prolog would replace the first.
	prologs := written["prologslurmctld"]
	if c.HasProlog && !slices.Contains(prologs, api.WaitForNodesPath) && (len(prologs) == 0 || c.Release >= 2405) {
		lines = append(lines, "PrologSlurmctld="+api.WaitForNodesPath)
	}
	return lines
}

func nameOf(item string) string {
	name, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(item)), "=")
	return name
}

func quote(value string) string {
	value = strings.ReplaceAll(value, "#", `\#`)
	if strings.ContainsAny(value, " \t") {
		return `"` + value + `"`
	}
	return value
}

// globals has the values of the cluster's own keys, which are in lower case.
type globals map[string][]string

func (g globals) last(key string) string {
	values := g[strings.ToLower(key)]
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

func globalsOf(statements []conf.Statement) globals {
	all := globals{}
	for _, s := range statements {
		for i, key := range s.Keys {
			// The rest of the line belongs to that record.
			if key = strings.ToLower(key); key == "partitionname" || key == "nodename" {
				break
			}
			all[key] = append(all[key], s.Values[i])
		}
	}
	return all
}

// Append returns a file with lines at its end.
func Append(file string, lines []string) string {
	if len(lines) == 0 {
		return file
	}
	// The empty line ends a last line that asks to be continued.
	return strings.TrimSuffix(file, "\n") + "\n\n" + heading + "\n" + strings.Join(lines, "\n") + "\n"
}
