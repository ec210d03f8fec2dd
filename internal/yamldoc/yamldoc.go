// Package yamldoc reads YAML as people save it, and reports errors in their terms.
package yamldoc

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/internal/text"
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

// Split reads a stream in UTF-8 or, as PowerShell writes it, UTF-16. It refuses one whose aliases exceed MaxAliasBytes.
func Split(stream []byte) ([]Document, error) {
	var documents []Document
	var current strings.Builder
	start, number := 1, 0
	flush := func() {
		if strings.TrimSpace(current.String()) != "" {
			documents = append(documents, Document{Text: current.String(), Line: start})
		}
		current.Reset()
	}
	for line := range strings.Lines(lineEnds.Replace(text.Decode(stream))) {
		number++
		if marker := separator.FindString(line); marker != "" {
			flush()
			start, line = number, line[len(marker):]
			if line == "" {
				start++
			}
		}
		current.WriteString(line)
	}
	flush()
	var aliases expander
	for i := range documents {
		if err := documents[i].convert(&aliases); err != nil {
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

func (d *Document) convert(aliases *expander) (err error) {
	d.JSON = []byte(d.Text)
	if !json.Valid(d.JSON) {
		d.JSON, err = d.toJSON(aliases)
	}
	if strings.TrimSpace(string(d.JSON)) == "null" {
		d.JSON = nil
	}
	return err
}

func (d *Document) toJSON(aliases *expander) ([]byte, error) {
	// The converter limits the number of aliases, but not their size.
	if strings.Contains(d.Text, "&") && strings.Contains(d.Text, "*") || strings.Contains(d.Text, "<<") {
		if _, err := d.expand(aliases); err != nil {
			return nil, err
		}
	}
	convert := yaml.YAMLToJSONStrict
	if strings.Contains(d.Text, "<<:") {
		convert = yaml.YAMLToJSON // The strict one also refuses a key that overrides a merged one, which is valid YAML.
	}
	content, err := convert([]byte(d.Text))
	if err != nil {
		return nil, d.syntaxError(err)
	}
	return content, nil
}

// syntaxError puts a parser's error on one line, with the stream's line numbers.
func (d *Document) syntaxError(err error) error {
	return errors.New(lineNumber.ReplaceAllStringFunc(strings.Join(strings.Fields(err.Error()), " "), d.inStream) + d.likelyCause())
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

// DecodeSingle is Single and DecodeStrict. A value of the wrong kind often comes from a pitfall, which its error then names.
func DecodeSingle[T any](stream []byte) (value T, err error) {
	content, err := Single(stream)
	if err != nil {
		return value, err
	}
	if value, err = DecodeStrict[T](content); err != nil {
		whole := Document{Text: lineEnds.Replace(text.Decode(stream)), Line: 1}
		return value, fmt.Errorf("%w%s", err, whole.likelyCause())
	}
	return value, nil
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
