package sack

import (
	"regexp"
	"strconv"
	"strings"
)

// value is a JSON value. Package encoding/json would take the gate past its limit of 4 MiB.
type value struct {
	// text is that of a string, and literal that of a number, true, false or null.
	text, literal string
	items         []value
	fields        map[string]value
}

// maxDepth is that of json-c, which Slurm reads JSON with. Like json-c, the reader lets a comma end a list.
const maxDepth = 32

var (
	jsonString  = regexp.MustCompile(`^"(?:[^"\\]|\\.)*"`)
	jsonLiteral = regexp.MustCompile(`^(?:true|false|null|-?\d[\d.eE+-]*)`)
	// jsonEscapes leaves only those that Go has too.
	jsonEscapes = strings.NewReplacer(`\\`, `\\`, `\/`, `/`)
)

// jsonReader is the text that is still to be read.
type jsonReader string

func parseJSON(content []byte) (value, bool) {
	r := jsonReader(content)
	v, ok := r.value(0)
	return v, ok && r.rest() == ""
}

func (r *jsonReader) rest() string {
	*r = jsonReader(strings.TrimLeft(string(*r), " \t\r\n"))
	return string(*r)
}

func (r *jsonReader) take(token string) bool {
	rest, found := strings.CutPrefix(r.rest(), token)
	*r = jsonReader(rest)
	return found && token != ""
}

func (r *jsonReader) value(depth int) (v value, ok bool) {
	switch {
	case depth > maxDepth:
		return v, false
	case r.take("["):
		ok = r.list("]", func() bool {
			item, ok := r.value(depth + 1)
			v.items = append(v.items, item)
			return ok
		})
	case r.take("{"):
		v.fields = map[string]value{}
		ok = r.list("}", func() bool {
			name, ok := r.text()
			if ok = ok && r.take(":"); ok {
				v.fields[name], ok = r.value(depth + 1)
			}
			return ok
		})
	case strings.HasPrefix(r.rest(), `"`):
		v.text, ok = r.text()
	default:
		v.literal = jsonLiteral.FindString(r.rest())
		ok = r.take(v.literal)
	}
	return v, ok
}

func (r *jsonReader) text() (string, bool) {
	quoted := jsonString.FindString(r.rest())
	text, err := strconv.Unquote(jsonEscapes.Replace(quoted))
	return text, err == nil && r.take(quoted)
}

func (r *jsonReader) list(end string, item func() bool) bool {
	for !r.take(end) {
		if !item() {
			return false
		}
		if !r.take(",") {
			return r.take(end)
		}
	}
	return true
}

// quote returns a JSON string.
func quote(text string) string {
	quoted := []byte{'"'}
	for _, b := range []byte(text) {
		if b < ' ' || b == '"' || b == '\\' {
			const hex = "0123456789abcdef"
			quoted = append(quoted, '\\', 'u', '0', '0', hex[b>>4], hex[b&15])
		} else {
			quoted = append(quoted, b)
		}
	}
	return string(quoted) + `"`
}
