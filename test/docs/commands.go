package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/featuresource"
	"github.com/slurmgate/slurmgate/internal/cli"
	"github.com/slurmgate/slurmgate/internal/gate"
)

// The page's opening has the commands that cobra adds, and the flags that most commands share.
var (
	cobraCommands = []string{"completion", "help"}
	sharedFlags   = []string{"--help", "--version", "--kubeconfig", "--context", "--metrics-bind-address", "--health-probe-bind-address"}
)

type program func(ctx context.Context, args []string, stdout, stderr io.Writer) int

func slurmgate(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	return cli.Run(ctx, append([]string{"slurmgate"}, args...), nil, stdout, stderr)
}

// help is one --help text. The page is made of those, so it shows what users get.
type help string

func helpOf(run program, args ...string) help {
	var text strings.Builder
	run(context.Background(), append(slices.Clip(args), "--help"), &text, &text)
	return help(text.String())
}

// section returns the lines from a heading to the next empty line.
func (h help) section(heading string) string {
	_, rest, _ := strings.Cut(string(h), heading+":\n")
	body, _, _ := strings.Cut(rest, "\n\n")
	return body
}

// A flag is on one line in cobra's help, and on two in that of package flag.
var (
	cobraFlag    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)(?: \w+)? *(.*)$`)
	standardFlag = regexp.MustCompile(`(?m)^  ()(-[\w-]+).*\n\s*\t(.*)$`)
)

func (h help) flags(command string, pattern *regexp.Regexp) (string, error) {
	var text string
	var errs []error
	for _, match := range pattern.FindAllStringSubmatch(string(h), -1) {
		short, name, meaning := match[1], "--"+strings.TrimLeft(match[2], "-"), match[3]
		if slices.Contains(sharedFlags, name) {
			continue
		}
		if meaning == "" || strings.HasPrefix(meaning, "(default") {
			errs = append(errs, fmt.Errorf("%s %s has no description; write one, and run make docs", command, name))
		}
		if short != "" {
			name = short + "`, `" + name
		}
		text += fmt.Sprintf("- `%s`: %s\n", name, meaning)
	}
	return text, errors.Join(errs...)
}

func commandSections() (string, error) {
	text, err := cobraSections()
	source := helpOf(featuresource.Main)
	sourceFlags, sourceErr := source.flags("slurmgate-source", standardFlag)
	gateFlags, gateErr := helpOf(gate.Run, "wait").flags("slurmgate-gate wait", standardFlag)
	text += fmt.Sprintf("## slurmgate-source\n\n```\n%s\n```\n\n%s\n", source.section("Usage"), sourceFlags)
	text += fmt.Sprintf("## slurmgate-gate\n\n```\n%s\n```\n\nThe flags of `wait`:\n\n%s", helpOf(gate.Run).section("Usage"), gateFlags)
	return text, errors.Join(err, sourceErr, gateErr)
}

// cobraSections has a section for each command at or below a path that has no subcommands.
func cobraSections(path ...string) (text string, err error) {
	h, command := helpOf(slurmgate, path...), "slurmgate "+strings.Join(path, " ")
	for line := range strings.Lines(h.section("Available Commands")) {
		if name := strings.Fields(line)[0]; !slices.Contains(cobraCommands, name) {
			section, sectionErr := cobraSections(append(slices.Clip(path), name)...)
			text, err = text+section, errors.Join(err, sectionErr)
		}
	}
	if text != "" {
		return text, err
	}
	about, _, _ := strings.Cut(string(h), "Usage:")
	if about = oneLine(about); about == "" {
		return "", fmt.Errorf("%s has no description; write one, and run make docs", command)
	}
	flags, err := help(h.section("Flags")).flags(command, cobraFlag)
	usage := strings.TrimSuffix(oneLine(h.section("Usage")), " [flags]")
	if usage == command {
		usage = ""
	} else {
		usage = "`" + usage + "`\n\n"
	}
	return fmt.Sprintf("## %s\n\n%s%s.\n\n%s\n", command, usage, strings.TrimSuffix(about, "."), flags), err
}
