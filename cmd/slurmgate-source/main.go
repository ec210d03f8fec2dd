// Command slurmgate-source gives Node Feature Discovery a node's hardware.
package main

import (
	"github.com/slurmgate/slurmgate/featuresource"
	"github.com/slurmgate/slurmgate/internal/lowmem"
)

func main() { lowmem.Main(featuresource.Main) }
