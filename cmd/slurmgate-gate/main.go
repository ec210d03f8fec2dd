// Command slurmgate-gate holds a Pod back until its Slurm cluster can take it.
package main

import (
	"github.com/slurmgate/slurmgate/internal/gate"
	"github.com/slurmgate/slurmgate/internal/lowmem"
)

func main() { lowmem.Main(gate.Run) }
