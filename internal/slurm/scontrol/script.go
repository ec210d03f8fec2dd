package scontrol

import "context"

type inputKey struct{}

// InputIn returns the lines that a Cluster must give its command to read.
func InputIn(ctx context.Context) []string {
	lines, _ := ctx.Value(inputKey{}).([]string)
	return lines
}

// script has one scontrol run many commands. Starting it takes several times as long as a request.
// A value cannot have a space, because scontrol would keep the quotes around it.
func (c Cluster) script(ctx context.Context, lines []string) (string, error) {
	if len(lines) == 0 {
		return "", nil
	}
	return c(context.WithValue(ctx, inputKey{}, lines), "scontrol", "--all")
}
