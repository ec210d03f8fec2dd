package podspec

import (
	"bytes"
	"fmt"
)

// The limits on a Slurm Pod. Mutating webhooks run before the API server
// validates a Pod, so none of its own limits holds yet, but for a request's size.
const (
	MaxBytes = 3 << 20
	// MaxValues bounds the memory: three bytes of JSON can decode to a struct of 400.
	MaxValues     = 30_000
	MaxContainers = 256
	// longestQuantity bounds the digits of a quantity, which take quadratic time to read.
	longestQuantity = 40
)

// checkSize makes one pass over a Pod's JSON, before anything is allocated for it.
func checkSize(content []byte) error {
	if len(content) > MaxBytes {
		return fmt.Errorf("the Pod has %d bytes as JSON, and the limit for a Slurm Pod is 3 MiB", len(content))
	}
	// last is the latest string, and object the key of the object that it is in, if that has no other inside.
	var last, object []byte
	for i, values := 0, 0; i < len(content); i++ {
		if values > MaxValues {
			return fmt.Errorf("the Pod has more than %d fields and list items, which is the limit for a Slurm Pod", MaxValues)
		}
		switch content[i] {
		case ',', '[':
			values++
		case '{':
			object, values = last, values+1
		case '}':
			object = nil
		case '"':
			end := endOfString(content, i)
			text, isValue := content[i+1:end], bytes.HasSuffix(bytes.TrimSpace(content[:i]), []byte(":"))
			if isValue && isQuantityField(string(object), string(last)) && !isSmallQuantity(text) {
				return fmt.Errorf("%.80s: %.80q is past the limit for a quantity: %d characters, and an exponent of two digits", last, text, longestQuantity)
			}
			last, i = text, end
		}
	}
	return nil
}

// endOfString returns the position of the closing quote, or the content's length.
func endOfString(content []byte, start int) int {
	for i := start + 1; i < len(content); i++ {
		switch content[i] {
		case '\\':
			i++
		case '"':
			return i
		}
	}
	return len(content)
}

func isQuantityField(object, key string) bool {
	return object == "limits" || object == "requests" || object == "overhead" ||
		object == "emptyDir" && key == "sizeLimit" || object == "resourceFieldRef" && key == "divisor"
}

// isSmallQuantity is false for 1e999999999, which would take hours to compare with 1.
func isSmallQuantity(text []byte) bool {
	withoutDigits := bytes.TrimRight(text, "0123456789")
	exponent := bytes.TrimRight(withoutDigits, "+-")
	hasExponent := bytes.HasSuffix(exponent, []byte("e")) || bytes.HasSuffix(exponent, []byte("E"))
	return len(text) <= longestQuantity && (!hasExponent || len(text)-len(withoutDigits) <= 2)
}
