// Package hostlist reads Slurm's compact host lists, such as gpu[01-16],login.
package hostlist

import (
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
)

const (
	// MaxHosts is the most hosts that a list may name.
	MaxHosts = 1_000_000
	// maxName bounds a name's length, and with it the memory of a full list.
	maxName = 255
	// maxRange is Slurm's own limit on one range.
	maxRange = 65536
)

// ErrTooMany is the error for a list of more than MaxHosts hosts.
var ErrTooMany = errors.New("more than 1,000,000 hosts, which is the limit")

// TextInRangeError is for a range such as 0x-16. Slurm skips the text after the first number.
type TextInRangeError string

func (e TextInRangeError) Error() string { return string(e) }

// List is a checked host list. It keeps only its text.
type List struct {
	text       string
	size, cost int
	hasSuffix  bool
}

// pattern is one item of a list: text, then groups that multiply.
type pattern struct {
	prefix string
	groups []group
	// size is the number of names, and length that of the longest.
	size, length int
}

// group is one pair of brackets and the text up to the next.
type group struct {
	spans  []span
	suffix string
}

// span is low-high. Its numbers are padded to the width of low as written.
type span struct {
	low, high uint64
	width     int
}

// Parse reads a host list. Items are separated by commas or white space.
func Parse(text string) (List, error) {
	const bytesPerName, groupsPerName = 64, 4
	list := List{text: text, cost: len(text) / bytesPerName}
	for item := range items(text) {
		p, err := parsePattern(item)
		if err != nil {
			return List{}, fmt.Errorf("%.80q: %w", item, err)
		}
		list.size += p.size
		if list.size > MaxHosts {
			return List{}, ErrTooMany
		}
		list.cost += p.size * (1 + p.length/bytesPerName + len(p.groups)/groupsPerName)
		list.hasSuffix = list.hasSuffix || len(p.groups) > 0 && p.groups[len(p.groups)-1].suffix != ""
	}
	return list, nil
}

// items splits text at the separators that stand outside brackets.
func items(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start, bracketed := 0, false
		for i := 0; i <= len(text); i++ {
			switch {
			case i == len(text) || !bracketed && strings.IndexByte(", \t\n", text[i]) >= 0:
				if i > start && !yield(text[start:i]) {
					return
				}
				start = i + 1
			case text[i] == '[' || text[i] == ']':
				bracketed = text[i] == '['
			}
		}
	}
}

func parsePattern(item string) (pattern, error) {
	prefix, rest, more := strings.Cut(item, "[")
	p := pattern{prefix: prefix, size: 1, length: len(prefix)}
	for more && p.length <= maxName {
		inside, after, closed := strings.Cut(rest, "]")
		if !closed {
			return p, errors.New(`a "[" is never closed`)
		}
		var g group
		g.suffix, rest, more = strings.Cut(after, "[")
		count, digits := 0, 0
		for text := range strings.SplitSeq(inside, ",") {
			s, err := parseSpan(text)
			if err != nil {
				return p, err
			}
			count += int(s.high-s.low) + 1 //nolint:gosec // parseSpan bounds the difference.
			if count > MaxHosts/p.size {
				return p, ErrTooMany
			}
			digits = max(digits, s.width, len(strconv.FormatUint(s.high, 10)))
			g.spans = append(g.spans, s)
		}
		p.size *= count
		p.length += digits + len(g.suffix)
		p.groups = append(p.groups, g)
	}
	if p.length > maxName {
		return p, fmt.Errorf("a name is longer than %d characters, which is the limit", maxName)
	}
	return p, nil
}

func parseSpan(text string) (span, error) {
	lowText, highText, _ := strings.Cut(text, "-")
	if highText == "" {
		highText = lowText
	}
	low, lowErr := parseNumber(lowText)
	high, highErr := parseNumber(highText)
	switch {
	case lowErr != nil || highErr != nil:
		message := fmt.Sprintf("%.40q is neither a number nor a range like 1-4", text)
		if highErr == nil && strings.IndexAny(lowText, "0123456789") == 0 {
			return span{}, TextInRangeError(message)
		}
		return span{}, errors.New(message)
	case low > high:
		return span{}, fmt.Errorf("the range %.40q runs backwards", text)
	case high-low >= maxRange:
		return span{}, fmt.Errorf("the range %.40q has more than the %d hosts that Slurm allows in one", text, maxRange)
	}
	return span{low: low, high: high, width: len(lowText)}, nil
}

// parseNumber allows what C's strtoul does before the digits.
func parseNumber(text string) (uint64, error) {
	return strconv.ParseUint(strings.TrimPrefix(strings.TrimLeft(text, " \t"), "+"), 10, 63)
}

// Len returns the number of hosts, counting a repeated one each time.
func (l List) Len() int { return l.size }

// Contains reports whether the list has a name.
func (l List) Contains(name string) bool {
	for each := range l.All() {
		if each == name {
			return true
		}
	}
	return false
}

// Cost is the work of expanding the list, in names. A long name, or one with many brackets, counts as several.
func (l List) Cost() int { return l.cost }

// HasSuffix reports whether some item has text after its last bracket, which
// Slurm refuses before 23.11.
func (l List) HasSuffix() bool { return l.hasSuffix }

// All yields the hosts in the order of `scontrol show hostnames`.
func (l List) All() iter.Seq[string] {
	return func(yield func(string) bool) {
		for item := range items(l.text) {
			p, _ := parsePattern(item) // Parse has checked it.
			if !p.expand(make([]number, len(p.groups)), 0, yield) {
				return
			}
		}
	}
}

// number is one value of a span.
type number struct {
	value uint64
	width int
}

// expand fills in one group per level of recursion. Slurm varies the last
// group fastest, then the others from the first to the last but one.
func (p *pattern) expand(numbers []number, level int, yield func(string) bool) bool {
	last := len(p.groups) - 1
	if level > last {
		return yield(p.name(numbers))
	}
	i := last
	if level < last {
		i = last - 1 - level
	}
	for _, s := range p.groups[i].spans {
		for n := s.low; n <= s.high; n++ {
			numbers[i] = number{n, s.width}
			if !p.expand(numbers, level+1, yield) {
				return false
			}
		}
	}
	return true
}

func (p *pattern) name(numbers []number) string {
	name := append(make([]byte, 0, maxName), p.prefix...)
	for i, n := range numbers {
		digits := strconv.AppendUint(make([]byte, 0, 20), n.value, 10)
		for range n.width - len(digits) {
			name = append(name, '0')
		}
		name = append(append(name, digits...), p.groups[i].suffix...)
	}
	return string(name)
}
