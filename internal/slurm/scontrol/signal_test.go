package scontrol

import (
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestAJobGetsOnlyASignalThatItCanBear(t *testing.T) {
	const harmless = "--signal=URG --full"
	for script, want := range map[string]string{
		"":                                      harmless,
		"#!/bin/sh\n#SBATCH --signal=USR1@90\n": "--signal=USR1",
		"#!/bin/sh\r\n\r\n#SBATCH -N 2 --signal 'rb:SigUsr2'\r\nsrun a": "--signal=USR2 --batch",
		"#!/bin/sh\n#SBATCH --signal=10\n#SBATCH --signal=B:15@60\n":    "--signal=15 --batch",
		"#!/bin/sh\n#SBATCH --signal=KILL@5\n":                          harmless,
		"#!/bin/sh\n##SBATCH --signal=USR1\n":                           harmless,
		"#!/bin/sh\n#SBATCH -N 2 # --signal=USR1\n":                     harmless,
		"#!/bin/sh\n#SBATCH\n# --signal=USR1\n":                         harmless,
		"#!/bin/sh\ncat <<E\n#SBATCH --signal=USR1\nE\n":                harmless,
	} {
		expect.Equal(t, script, strings.Join(signalFlags(script), " "), want)
	}
}

func TestWhichRecordsHaveGPUs(t *testing.T) {
	for gres, want := range map[string]bool{"gpu:8": true, "nic:1,gpu:h100:8(S:0-1)": true, "gpu:1g.10gb:2,shard:4": true, "gpu:0": false, "gpu:1g.10gb:0": false, "(null)": false, "vgpu:1": false} {
		expect.Equal(t, gres, someGPUs.MatchString(gres), want)
	}
}
