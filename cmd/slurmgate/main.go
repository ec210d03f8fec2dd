// Command slurmgate is the command line and the servers.
package main

import (
	"context"
	"os"

	"github.com/slurmgate/slurmgate/internal/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args, os.Stdin, os.Stdout, os.Stderr))
}
