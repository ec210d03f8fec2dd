// Package impact tells what an edit of Slurm's configuration does to a running cluster: whether it needs a restart,
// and which jobs it would end, requeue, or leave never to run. It does no I/O but through the files' opener.
//
// A limit or a policy is the admin's to set, so an edit of MaxTime, AllowGroups or PreemptMode has no conflict.
// An end-to-end test gives these edits to real controllers.
package impact

import (
	"slices"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
)

// Config is a slurm.conf, with the other files beside it. Open may be called many times.
type Config struct {
	Path string
	Open conf.OpenFunc
}

// Edit is the step from one configuration to another.
type Edit struct {
	before, after *cluster
	release       lint.Release
	restarts      []restartRule
}

// Of reads both configurations, as far as they can be read. The zero release has the rules of the oldest.
func Of(before, after Config, release lint.Release) Edit {
	e := Edit{before: read(before), after: read(after), release: release}
	e.restarts = changedRules(e.before.outline, e.after.outline, release)
	return e
}

// MayEndJobs reports whether the edit would cost any queue a job. If not, Slurm need not be asked.
//
// Conflicts knows one more case, which is no part of an edit: any reconfigure removes a partition that was made with scontrol.
func (e Edit) MayEndJobs() bool {
	return slices.ContainsFunc(hazards, func(h hazard) bool { return h.arises(e) })
}
