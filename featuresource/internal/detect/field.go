package detect

import "regexp"

// field is a file, and a pattern whose one group finds a value in it.
type field struct {
	name    string
	pattern *regexp.Regexp
}

// firstField returns the value of the first of fields, below dir, that has one.
func firstField(p *probe, dir string, fields ...field) (value, origin string) {
	for _, f := range fields {
		origin = dir + f.name
		text, ok := p.Read(origin)
		if match := f.pattern.FindStringSubmatch(text); match != nil {
			return match[1], origin
		}
		if ok {
			p.Malformed(origin, "what such a file should")
		}
	}
	return "", ""
}

// firstInNames returns the pattern's one group in the first name in dir that matches.
func firstInNames(p *probe, dir string, pattern *regexp.Regexp) (value, origin string) {
	for _, name := range p.List(dir) {
		if match := pattern.FindStringSubmatch(name); match != nil {
			return match[1], dir + "/" + name
		}
	}
	return "", ""
}
