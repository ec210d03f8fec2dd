package inject

import (
	"cmp"
	"path"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/sack"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

const guardNeededBy = "the upgrade guard"

// addUpgradeGuard keeps slurmctld and slurmdbd from starting on data that their release would destroy.
// The guard runs in front of the container's command, or else in an init container.
func addUpgradeGuard(in *Input, plan *Plan) error {
	main, role := in.Main, in.Request.Role
	if in.unguarded || role != slurm.Controller && role != slurm.Accounting || len(main.Command) > 0 && main.Command[0] == api.SlurmgatePath {
		return nil
	}
	program, mount := gateProgram(in, plan, guardNeededBy)
	if err := addAgentMounts(plan, main, guardNeededBy, mount); err != nil {
		return err
	}
	command := []string{program, api.ControllerCommand}
	if role == slurm.Accounting {
		if err := needOwnImage(in, guardNeededBy); err != nil {
			return err
		}
		command = []string{api.SlurmgatePath, api.GuardDatabaseCommand}
		plan.BeforeGate = append(plan.BeforeGate, copier(in, plan, guardNeededBy))
	} else {
		addSigningDir(in, plan)
	}
	if in.Request.ForceUpgrade {
		command = append(command, "--force")
	}
	if canWrap(main) {
		plan.Wrappers[main.Name] = append(command, "--")
		return nil
	}
	guard := besideMain(in, plan)
	// It reads and copies the daemon's files, so it has the daemon's rights.
	guard.Name, guard.Command, guard.SecurityContext = api.UpgradeName, command, cmp.Or(main.SecurityContext, &corev1.SecurityContext{})
	plan.Last = append(plan.Last, guard)
	return nil
}

// addSigningDir is where a program of ours signs for Slurm's commands while the daemon does not run.
func addSigningDir(in *Input, plan *Plan) {
	if signs(in) && podspec.MountAt(in.Main, sack.AccountingDir) == nil && in.Request.CommandsDir != sack.AccountingDir {
		plan.addMount(in.Main, corev1.VolumeMount{Name: plan.addVolume(in.Pod, "sign", inMemory()), MountPath: sack.AccountingDir})
	}
}

// addProgram gives slurmgate itself to a container whose command it is, such as the Job that makes a cluster's keys.
func addProgram(in *Input, plan *Plan) error {
	if len(in.Main.Command) == 0 || in.Main.Command[0] != api.SlurmgatePath || annotations.IsOn(in.Request.ManageWorkers) {
		return nil
	}
	if err := needOwnImage(in, api.SlurmgatePath); err != nil {
		return err
	}
	_, mount := gateProgram(in, plan, api.SlurmgatePath)
	plan.BeforeGate = append(plan.BeforeGate, copier(in, plan, api.SlurmgatePath))
	return plan.addOwnMounts(in.Main, path.Base(api.SlurmgatePath), mount)
}
