// Command keeper is the program behind package sandbox, which builds and starts it.
package main

import (
	"fmt"
	"os"

	"github.com/slurmgate/slurmgate/test/sandbox/internal/cluster"
)

func main() {
	if err := cluster.Main(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
