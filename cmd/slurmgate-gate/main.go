// Command slurmgate-gate holds a Pod back until its Slurm cluster can take it.
package main

import (
	"github.com/slurmgate/slurmgate/internal/frugal"
	"github.com/slurmgate/slurmgate/internal/gate"
)

func main() { frugal.Main(gate.Run) }
