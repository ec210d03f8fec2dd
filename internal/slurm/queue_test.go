package slurm_test

import (
	"fmt"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestGresIsReadInEachOfSlurmsForms(t *testing.T) {
	for text, want := range map[string]string{
		"":                           "[]",
		"gpu":                        "[{gpu  1}]",
		"gpu:H100:2(S:0,1),shard:8":  "[{gpu h100 2} {shard  8}]",
		"gres:gpu:2080:4":            "[{gpu 2080 4}]",
		"gres/gpu:1g.5gb=2,gres/nic": "[{gpu 1g.5gb 2} {nic  1}]",
		"gres/gpu:a100":              "[{gpu a100 1}]",
		"bandwidth:no_consume:4k,:,": "[{bandwidth  4096}]",
	} {
		expect.Equal(t, text, fmt.Sprint(slurm.ParseGres(text)), want)
	}
}
