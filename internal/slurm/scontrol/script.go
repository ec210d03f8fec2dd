package scontrol

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
)

type inputKey struct{}

// InputIn returns the lines that a Cluster must give its command to read.
func InputIn(ctx context.Context) []string {
	lines, _ := ctx.Value(inputKey{}).([]string)
	return lines
}

// script has one scontrol run many commands. Starting it takes several times as long as a request.
func (c Cluster) script(ctx context.Context, lines []string) (string, error) {
	if len(lines) == 0 {
		return "", nil
	}
	return c(context.WithValue(ctx, inputKey{}, lines), "scontrol", "--all")
}

// plainText is what scontrol reads from a line as it is, between quotes.
var plainText = regexp.MustCompile(`^[\w /=:.,%+-]+$`)

// SetComments is SetComment for many nodes, by name.
func (c Cluster) SetComments(ctx context.Context, comments map[string]string) (err error) {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(comments)) {
		if len(comments) > 1 && plainText.MatchString(comments[name]) {
			lines = append(lines, fmt.Sprintf(`update NodeName=%s Comment="%s"`, name, comments[name]))
		} else {
			err = errors.Join(err, c.SetComment(ctx, name, comments[name]))
		}
	}
	_, failure := c.script(ctx, lines)
	return errors.Join(err, failure)
}
