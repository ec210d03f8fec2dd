package conf

import (
	"bufio"
	"iter"
	"strings"
)

// Statement is one logical line of any file in slurm.conf's syntax. It is an Include, or pairs.
type Statement struct {
	Line int
	// Include is the file's name as it is written.
	Include      string
	Keys, Values []string
	// Problem says why the rest of the line is not Key=Value.
	Problem string
}

// Statements yields the lines of a text that are not empty. It follows no Include, and knows no key.
func Statements(content string) iter.Seq[Statement] {
	return func(yield func(Statement) bool) {
		lines := lineReader{in: bufio.NewReader(strings.NewReader(content))}
		for {
			line, number, err := lines.next()
			if err != nil {
				return
			}
			if strings.Trim(line, space) != "" && !yield(statementOf(number, line)) {
				return
			}
		}
	}
}

func statementOf(number int, line string) Statement {
	if path, _, ok := cutInclude(line); ok {
		return Statement{Line: number, Include: path}
	}
	s := Statement{Line: number}
	ps, rest := cutPairs(line)
	for _, each := range ps {
		s.Keys, s.Values = append(s.Keys, each.Key), append(s.Values, each.Value)
	}
	if rest != "" {
		s.Problem = explainLeftover(ps, rest)
	}
	return s
}
