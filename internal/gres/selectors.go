package gres

import (
	"regexp"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
)

// maxExpression bounds the selectors that are read, which any tenant can write.
const maxExpression = 2048

var (
	driverIs    = regexp.MustCompile(`^device\.driver\s*==\s*['"]([\w.-]+)['"]$`)
	attributeIs = regexp.MustCompile(`^device\.attributes\[\s*['"]([\w.-]+)['"]\s*\](?:\.(\w+)|\[\s*['"](\w+)['"]\s*\])\s*==\s*['"]([^'"\\]{1,64})['"]$`)
)

// sureAttributes returns the driver and the string attributes that every device has which the selectors match.
// It reads only comparisons with ==, joined by &&. All else narrows the choice in a way that tells nothing for sure.
func sureAttributes(selectors []resourcev1.DeviceSelector) attributes {
	sure := attributes{device: &resourcev1.Device{Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{}}}
	for _, selector := range selectors {
		if selector.CEL == nil || len(selector.CEL.Expression) > maxExpression {
			continue
		}
		for _, term := range conjuncts(selector.CEL.Expression) {
			if match := driverIs.FindStringSubmatch(term); match != nil {
				sure.driver = match[1]
			} else if match := attributeIs.FindStringSubmatch(term); match != nil {
				sure.device.Attributes[resourcev1.QualifiedName(match[1]+"/"+match[2]+match[3])] = resourcev1.DeviceAttribute{StringValue: &match[4]}
				// A driver names its attributes after itself.
				if _, isGPU := gpuDrivers[match[1]]; isGPU && sure.driver == "" {
					sure.driver = match[1]
				}
			}
		}
	}
	return sure
}

var celToken = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|//[^\n]*|&&|\|\||.`)

// conjuncts returns terms of a CEL expression that are all true whenever the expression is.
func conjuncts(expression string) (terms []string) {
	var term strings.Builder
	depth := 0
	for _, token := range append(celToken.FindAllString(expression, -1), "&&") {
		switch {
		case strings.HasPrefix(token, "//"):
			continue
		case token == "(" || token == "[" || token == "{":
			depth++
		case token == ")" || token == "]" || token == "}":
			depth--
		case depth > 0:
		case token == "||" || token == "?":
			return nil
		case token == "&&":
			if text := strings.TrimSpace(term.String()); strings.HasPrefix(text, "(") && strings.HasSuffix(text, ")") {
				terms = append(terms, conjuncts(text[1:len(text)-1])...)
			} else {
				terms = append(terms, text)
			}
			term.Reset()
			continue
		}
		// The text was between two groups, as in (a) == (b).
		if depth < 0 {
			return nil
		}
		term.WriteString(token)
	}
	return terms
}
