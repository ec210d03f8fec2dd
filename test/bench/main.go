// Command bench measures slurmgate beside the other ways of doing its job, and
// puts the figures into docs/performance.md. Its arguments are the parts to run; by default all.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"

	"k8s.io/client-go/rest"
)

// part is one measurement. It returns the tables that go under its name in the manual.
type part struct {
	name string
	run  func(*bench) []table
}

// The last two parts leave the cluster unusable for the others.
var parts = []part{
	{"handler", (*bench).handler},
	{"limits", (*bench).limits},
	{"growth", (*bench).growth},
	{"startup", (*bench).startup},
	{"example", (*bench).example},
	{"worker", (*bench).worker},
	{"wake", (*bench).wake},
	{"declare", (*bench).declare},
	{"rollout", (*bench).rollout},
	{"drains", (*bench).drains},
	{"crowd", (*bench).crowd},
	{"gate", (*bench).gate},
	{"apiserver", (*bench).apiServer},
	{"fleet", (*bench).fleet},
	{"memory", (*bench).memory},
}

func main() {
	b := &bench{ctx: context.Background()}
	flag.BoolVar(&b.trialRun, "try", false, "repeat little, and leave the manual as it is")
	flag.Parse()
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	var names []string
	for _, p := range parts {
		names = append(names, p.name)
	}
	for _, name := range flag.Args() {
		if !slices.Contains(names, name) {
			check(fmt.Errorf("%q is not one of the parts %v", name, names))
		}
	}
	for _, p := range parts {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), p.name) {
			fmt.Println("measuring:", p.name)
			section := markdown(p.name, p.run(b))
			fmt.Println(section)
			if !b.trialRun {
				check(publish(p.name, section))
			}
		}
	}
	if b.box != nil {
		check(b.box.Stop())
	}
}

// check ends the program, and with it the sandbox: a run with an error has no valid figures.
func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
