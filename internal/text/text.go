// Package text turns the bytes of a file that a person saved into text, and shortens lists for people.
package text

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode reads UTF-8 or, as PowerShell writes it, UTF-16 with a byte order mark. It drops the mark.
func Decode(content []byte) string {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), content) // The decoders replace what is invalid, and never fail.
	return string(decoded)
}
