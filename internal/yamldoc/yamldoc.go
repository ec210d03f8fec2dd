// Package yamldoc reads YAML as people save it, and words its faults for them.
package yamldoc

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// Document is one document of a stream.
type Document struct {
	// Text is as it was written, but for the separator and with LF line ends.
	Text string
	// Line is where Text starts in the stream.
	Line int
	// JSON is the content as kubectl reads it; nil if there is none, or only comments.
	JSON []byte
}

// Split reads a stream in UTF-8 or, as PowerShell writes it, UTF-16.
func Split(stream []byte) ([]Document, error) {
	stream, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), stream)
	if err != nil {
		return nil, err
	}
	var documents []Document
	var text strings.Builder
	start, number := 1, 0
	flush := func() {
		if strings.TrimSpace(text.String()) != "" {
			documents = append(documents, Document{Text: text.String(), Line: start})
		}
		text.Reset()
	}
	for line := range strings.Lines(lineEnds.Replace(string(stream))) {
		number++
		if marker := separator.FindString(line); marker != "" {
			flush()
			if start, line = number, line[len(marker):]; line == "" {
				start++
			}
		}
		text.WriteString(line)
	}
	flush()
	for i := range documents {
		if err := documents[i].convert(); err != nil {
			return nil, err
		}
	}
	return documents, nil
}

var (
	lineEnds   = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	separator  = regexp.MustCompile(`^(---|\.\.\.)(\s+|$)`)
	lineNumber = regexp.MustCompile(`\bline (\d+)`)
)

func (d *Document) convert() error {
	if d.JSON = []byte(d.Text); !json.Valid(d.JSON) {
		var err error
		if d.JSON, err = yaml.YAMLToJSONStrict([]byte(d.Text)); err != nil {
			// Strictness also refuses a key that overrides a merged one, which is fine YAML.
			if strings.Contains(d.Text, "<<:") {
				d.JSON, err = yaml.YAMLToJSON([]byte(d.Text))
			}
		}
		if err != nil {
			return errors.New(lineNumber.ReplaceAllStringFunc(strings.Join(strings.Fields(err.Error()), " "), d.inStream) + d.likelyCause())
		}
	}
	if strings.TrimSpace(string(d.JSON)) == "null" {
		d.JSON = nil
	}
	return nil
}

// pitfalls are what editors and web pages put into YAML, and its parser does not name.
var pitfalls = []struct {
	pattern *regexp.Regexp
	cause   string
}{
	{regexp.MustCompile(`(?m)^ *\t`), "is indented with a tab; use spaces"},
	{regexp.MustCompile("\u00a0"), "has a no-break space; use a plain one"},
	{regexp.MustCompile(`(?m)^[*!\[].*:(\s|$)`), "has a key that begins with *, ! or [; put it in quotes"},
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence; remove it"},
}

func (d *Document) likelyCause() string {
	for _, pitfall := range pitfalls {
		if at := pitfall.pattern.FindStringIndex(d.Text); at != nil {
			return fmt.Sprintf(" (line %d %s)", d.Line+strings.Count(d.Text[:at[0]], "\n"), pitfall.cause)
		}
	}
	return ""
}

// inStream turns "line N" of the document into that of the stream.
func (d *Document) inStream(line string) string {
	n, _ := strconv.Atoi(strings.TrimPrefix(line, "line ")) // The pattern has only digits.
	return "line " + strconv.Itoa(n+d.Line-1)
}

// Single returns the content of a stream that may hold one document at most.
func Single(stream []byte) ([]byte, error) {
	documents, err := Split(stream)
	content := []byte(nil)
	for _, d := range documents {
		if d.JSON != nil && content != nil {
			return nil, fmt.Errorf("line %d: a second document begins; there must be only one", d.Line)
		} else if d.JSON != nil {
			content = d.JSON
		}
	}
	if content == nil {
		content = []byte("null")
	}
	return content, err
}

// Decode decodes JSON as the API server does: by exact key, ignoring unknown fields.
func Decode[T any](content []byte) (value T, err error) {
	err = kjson.UnmarshalCaseSensitivePreserveInts(content, &value)
	return value, explain(err)
}

// DecodeStrict is Decode, with unknown and repeated fields as errors.
func DecodeStrict[T any](content []byte) (value T, err error) {
	unknown, err := kjson.UnmarshalStrict(content, &value)
	if err != nil {
		return value, explain(err)
	}
	return value, errors.Join(unknown...)
}

// explain says in YAML's terms what package json says in Go's.
func explain(err error) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	where := "the document"
	if mismatch.Field != "" {
		where = mismatch.Field
	}
	found := strings.NewReplacer("object", "mapping", "array", "list", "bool", "boolean").Replace(mismatch.Value)
	want := "a number"
	switch mismatch.Type.Kind() {
	case reflect.String:
		want = "text; put the value in quotes"
	case reflect.Bool:
		want = "true or false"
	case reflect.Slice:
		want = "a list"
	case reflect.Map, reflect.Struct:
		want = "a mapping"
	}
	return fmt.Errorf("%s has a %s where it needs %s", where, found, want)
}
