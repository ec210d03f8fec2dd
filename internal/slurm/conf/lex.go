package conf

import (
	"bufio"
	"errors"
	"io"
	"strings"
)

// space is C's isspace. It holds CR, which is why CRLF files work in Slurm.
const space = " \t\n\v\f\r"

// lineReader yields logical lines: no comments, continuations joined, escapes removed.
type lineReader struct {
	in *bufio.Reader
	// read is the number of physical lines so far.
	read int
}

// next returns the next logical line and the number of its first physical one.
func (r *lineReader) next() (line string, number int, err error) {
	var joined strings.Builder
	number = r.read + 1
	for {
		physical, err := r.in.ReadString('\n')
		if err != nil && (!errors.Is(err, io.EOF) || physical == "" && r.read < number) {
			return "", number, err
		}
		r.read++
		text, continues := cutContinuation(cutComment(physical))
		if !continues && joined.Len() == 0 {
			return unescape(text), number, nil
		}
		joined.WriteString(text)
		if !continues {
			return unescape(joined.String()), number, nil
		}
	}
}

// cutComment cuts at the first # that is not escaped. Quotes do not protect one.
func cutComment(line string) string {
	for i := 0; i < len(line); i++ {
		switch line[i] {
		case '\\':
			i++
		case '#':
			return line[:i]
		}
	}
	return line
}

// cutContinuation removes a final backslash that is not itself escaped.
func cutContinuation(line string) (text string, continues bool) {
	trimmed := strings.TrimRight(line, space)
	if backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`)); backslashes%2 == 1 {
		return trimmed[:len(trimmed)-1], true
	}
	return line, false
}

func unescape(line string) string {
	if !strings.Contains(line, `\`) {
		return line
	}
	plain := make([]byte, 0, len(line))
	for i := 0; i < len(line); i++ {
		if line[i] == '\\' {
			i++
		}
		if i < len(line) {
			plain = append(plain, line[i])
		}
	}
	return string(plain)
}

// Pair is one Key=Value.
type Pair struct {
	Key, Value string
	// detached is set if white space stood between the = and an unquoted value.
	detached bool
}

func (p Pair) is(key string) bool { return strings.EqualFold(p.Key, key) }

// cutPair reads the pair at the start of text.
func cutPair(text string) (p Pair, rest string, ok bool) {
	text = strings.TrimLeft(text, space)
	rest = strings.TrimLeftFunc(text, inKey)
	p.Key = text[:len(text)-len(rest)]
	rest = strings.TrimLeft(rest, space)
	if rest != "" && strings.IndexByte("+-*/", rest[0]) >= 0 {
		rest = rest[1:]
	}
	afterEquals, ok := strings.CutPrefix(rest, "=")
	rest = strings.TrimLeft(afterEquals, space)
	if p.Key == "" || !ok || rest == "" {
		return Pair{}, text, false
	}
	if quoted, ok := strings.CutPrefix(rest, `"`); ok {
		value, after, closed := strings.Cut(quoted, `"`)
		if closed && (after == "" || isSpace(after[0])) {
			p.Value = value
			return p, after, true
		}
	}
	p.detached = len(rest) < len(afterEquals)
	p.Value, rest = cutWord(rest)
	return p, rest, true
}

// cutInclude reads an Include directive, which must start in the first column.
func cutInclude(line string) (path, rest string, ok bool) {
	const keyword = "include"
	if len(line) <= len(keyword) || !strings.EqualFold(line[:len(keyword)], keyword) || !isSpace(line[len(keyword)]) {
		return "", "", false
	}
	path, rest = cutWord(strings.TrimLeft(line[len(keyword):], space))
	return path, rest, true
}

func cutWord(text string) (word, rest string) {
	if end := strings.IndexAny(text, space); end >= 0 {
		return text[:end], text[end:]
	}
	return text, ""
}

func isSpace(c byte) bool { return strings.IndexByte(space, c) >= 0 }

func inKey(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_' || r == '.'
}
