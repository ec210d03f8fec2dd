package lint

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// value is the value of a key, with a row of the key's table.
type value struct {
	*checker
	row
	text string
}

// valueTypes are the types of keys.txt. Those that take words are in words.go.
var valueTypes = map[string]func(value) problem{
	"text":     func(value) problem { return problem{} },
	"uint16":   func(v value) problem { return v.number(math.MaxUint16) },
	"uint32":   func(v value) problem { return v.number(math.MaxUint32) },
	"uint64":   func(v value) problem { return v.number(math.MaxUint64) },
	"float":    value.float,
	"exactly":  value.exactly,
	"time":     value.time,
	"period":   value.period,
	"seconds":  value.seconds,
	"ports":    value.ports,
	"licenses": value.licenses,
	"weights":  value.weights,
	"user":     value.user,
	"bool":     func(v value) problem { return v.word("bool", v.text) },
	"one":      func(v value) problem { return v.word(v.arguments[0], v.text) },
	"list":     value.list,
	"options":  value.options,
	"rlimits":  value.rlimits,
	"plugin":   value.plugins,
	"defunct":  func(value) problem { return problem{everyRelease, doubtful, "Slurm ignores this key now; remove it"} },
	"removed":  value.removed,
}

func refusal(format string, args ...any) problem {
	return problem{everyRelease, refused, fmt.Sprintf(format, args...)}
}

func mistake(format string, args ...any) problem {
	return problem{everyRelease, misspelt, fmt.Sprintf(format, args...)}
}

func doubt(format string, args ...any) problem {
	return problem{everyRelease, doubtful, fmt.Sprintf(format, args...)}
}

func (v value) removed() problem {
	if len(v.arguments) > 0 {
		return refusal("Slurm refuses this key now; use %s", v.arguments[0])
	}
	return refusal("Slurm refuses this key now; remove it")
}

// numberPattern is C's strtoul in base 0. Slurm takes a k after all but 16-bit numbers.
var numberPattern = regexp.MustCompile(`^(?i)(?:\s*\+?(0x[0-9a-f]+|0[0-7]*|[1-9][0-9]*))?(k?)$`)

// parseNumber reads a number of a type whose largest value, which is also INFINITE, is most.
func parseNumber(text string, most uint64) (uint64, bool) {
	if isInfinite(text) {
		return most, true
	}
	match := numberPattern.FindStringSubmatch(text)
	if match == nil || match[2] != "" && most == math.MaxUint16 {
		return 0, false
	}
	if match[1] == "" {
		return 0, true
	}
	number, err := strconv.ParseUint(match[1], 0, 64)
	if match[2] != "" {
		number *= 1024
	}
	return number, err == nil
}

func isInfinite(text string) bool {
	return strings.EqualFold(text, "INFINITE") || strings.EqualFold(text, "UNLIMITED")
}

func (v value) number(most uint64) problem {
	number, ok := parseNumber(v.text, most)
	if !ok {
		return refusal("%.80q is not a whole number without a sign or a unit", v.text)
	}
	least := uint64(0)
	if len(v.arguments) > 0 {
		low, high, _ := strings.Cut(v.arguments[0], "..")
		least, _ = strconv.ParseUint(low, 10, 64)
		if bound, err := strconv.ParseUint(high, 10, 64); err == nil {
			most = bound
		}
	}
	switch {
	case number < least:
		return refusal("%.80s is less than %d, the least that Slurm takes", v.text, least)
	case number > most:
		return refusal("%.80s is more than %d, the most that Slurm takes", v.text, most)
	}
	return problem{}
}

// floatPattern is C's strtof.
var floatPattern = regexp.MustCompile(`^(?i)(?:\s*[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|0x[0-9a-f.]+(?:p[-+]?\d+)?|inf|infinity|nan))?$`)

func (v value) float() problem {
	if isInfinite(v.text) || floatPattern.MatchString(v.text) {
		return problem{}
	}
	return refusal("%.80q is not a number without a unit, such as 95 or 97.5", v.text)
}

// timePattern has the forms in Slurm's manual, and those such as "7-" that its parser takes too.
var timePattern = regexp.MustCompile(`^(?:\d+-\d*|-\d+|(?:\d+-)?\d+(?::\d+){1,2}|\d+)$`)

func (v value) time() problem {
	if isInfinite(v.text) || timePattern.MatchString(v.text) {
		return problem{}
	}
	return notATime(v.text)
}

func notATime(text string) problem {
	return refusal("%.80q is not a time; write minutes, hours:minutes:seconds, days-hours or INFINITE", text)
}

// period is a time that is neither zero nor infinite.
func (v value) period() problem {
	if isInfinite(v.text) || v.text == "-1" || isZeroTime(v.text) {
		return refusal("%.80q is not a time above zero", v.text)
	}
	return v.time()
}

func isZeroTime(text string) bool { return text != "" && strings.Trim(text, "0:-") == "" }

// seconds doubts what Slurm reads only as far as the digits go.
func (v value) seconds() problem {
	if _, err := strconv.ParseUint(v.text, 10, 32); err == nil || v.text == "-1" || strings.EqualFold(v.text, "INFINITE") || strings.EqualFold(v.text, "NONE") {
		return problem{}
	}
	return problem{everyRelease, misspelt, fmt.Sprintf("%.80q is neither a number of seconds nor INFINITE", v.text)}
}

// ports looks at the first port of a node's list, which Slurm reads as far as the digits go.
func (v value) ports() problem {
	text := strings.TrimLeft(v.text, "[+,")
	digits := text[:len(text)-len(strings.TrimLeft(text, "0123456789"))]
	if port, err := strconv.ParseUint(digits, 10, 16); v.text != "" && (err != nil || port == 0) {
		return refusal("%.80q is neither a port nor a range of ports", v.text)
	}
	return problem{}
}

var licensePattern = regexp.MustCompile(`^[^\s:=]*(?:[:=](?:\+?\d+)?)?$`)

func (v value) licenses() problem {
	for license := range strings.FieldsFuncSeq(v.text, func(r rune) bool { return r == ',' || r == ';' || r == '|' }) {
		if !licensePattern.MatchString(license) {
			return refusal("%.80q is neither name nor name:count", license)
		}
	}
	return problem{}
}

// weightPattern is C's strtod, which may read nothing, and then the first letter of a unit.
var weightPattern = regexp.MustCompile(`^(?i)\s*(?:[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity|nan)?(?:[kmgtp].*)?$`)

func (v value) weights() problem {
	for item := range items(v.text) {
		name, weight, _ := strings.Cut(item, "=")
		p := v.word("tres", name)
		if p.releases == 0 && (weight == "" || !weightPattern.MatchString(weight)) {
			p = refusal("%.80q is not a resource with a weight, such as CPU=1.0 or Mem=0.25G", item)
		}
		if p.releases != 0 {
			return p
		}
	}
	return problem{}
}

// user can only doubt, since the users are in the image.
func (v value) user() problem {
	usual := []string{"root", "slurm"}
	if v.text == usual[0] || strings.HasPrefix(v.text, usual[1]) {
		return problem{}
	}
	if hint := v.hint(v.text, usual); hint != "" {
		return problem{everyRelease, doubtful, fmt.Sprintf("the image must have a user %q%s", v.text, hint)}
	}
	return problem{}
}
