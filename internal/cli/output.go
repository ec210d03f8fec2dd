package cli

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/internal/api/labels"
)

// format is a kind of output.
type format string

const (
	formatJSON format = "json"
	formatText format = "text"
	formatName format = "name"
	formatWide format = "wide"
	formatYAML format = "yaml"
)

// outputFlag is -o. The first of its choices is the default.
type outputFlag struct {
	format  format
	choices []format
}

func addOutputFlag(command *cobra.Command, choices ...format) *outputFlag {
	flag := &outputFlag{choices[0], choices}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	command.Flags().VarP(flag, "output", "o", "one of "+strings.Join(names, ", "))
	cobra.CheckErr(command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)))
	return flag
}

func (f *outputFlag) String() string { return string(f.format) }
func (f *outputFlag) Type() string   { return "format" }

func (f *outputFlag) Set(text string) (err error) {
	f.format, err = labels.ParseWord(text, f.choices)
	return err
}

// write gives a value as JSON or YAML, and in any other format as text does.
func write[T any](w io.Writer, f format, value T, text func(io.Writer, T)) error {
	switch f {
	case formatJSON:
		return writeJSON(w, value)
	case formatYAML:
		content, err := yaml.Marshal(value)
		if err == nil {
			_, err = w.Write(content)
		}
		return err
	}
	text(w, value)
	return nil
}

func writeJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
