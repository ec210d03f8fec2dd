package podspec

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Variable returns the value of one of the container's own variables. It is empty if the Pod does not spell it out.
func Variable(c *corev1.Container, name string) (value string, set bool) {
	value, set = Written(c, name)
	return expand(c, value), set
}

// Written returns that value before any reference in it is replaced.
func Written(c *corev1.Container, name string) (value string, set bool) {
	for i := range slices.Backward(c.Env) {
		if c.Env[i].Name == name {
			return c.Env[i].Value, true
		}
	}
	return "", false
}

// reference matches the kubelet's $(NAME), and a shell's ${NAME} and $NAME.
var reference = regexp.MustCompile(`^\$(\([\w.-]+\)|\{\w+\}|\w+)`)

// expand replaces the references to the container's variables. It returns nothing if one has no value in the Pod.
func expand(c *corev1.Container, text string) string {
	// Variables that refer to each other can grow without end.
	const mostReferences, longest = 16, 4096
	for range mostReferences + 1 {
		at := strings.IndexByte(text, '$')
		if at < 0 {
			return text
		}
		if len(text) > longest {
			break
		}
		match := reference.FindString(text[at:])
		value, _ := Written(c, strings.Trim(match, "$(){}"))
		if match == "" || value == "" || len(value) > longest {
			break
		}
		text = text[:at] + value + text[at+len(match):]
	}
	return ""
}
