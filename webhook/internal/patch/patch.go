// Package patch builds JSON patches that only add.
//
// Diffing a decoded Pod against a changed copy would be shorter, but a diff
// compares lists by index: put a container in front, and the fields that this
// build's types do not know end up on the wrong one.
package patch

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"gomodules.xyz/jsonpatch/v2"
)

// Path is a JSON pointer.
type Path string

var escaper = strings.NewReplacer("~", "~0", "/", "~1")

// Key returns the path of a field, or of an entry in a map.
func (p Path) Key(key string) Path {
	if strings.ContainsAny(key, "~/") {
		key = escaper.Replace(key)
	}
	return p + "/" + Path(key)
}

// Index returns the path of an item in a list.
func (p Path) Index(i int) Path { return p + "/" + Path(strconv.Itoa(i)) }

// Patch is a list of operations, applied in order.
type Patch []jsonpatch.Operation

// Encode gives what encoding/json would, without the operations' own slow method.
func (p Patch) Encode() ([]byte, error) {
	type plain jsonpatch.Operation
	operations := make([]plain, len(p))
	for i, operation := range p {
		operations[i] = plain(operation)
	}
	return json.Marshal(operations, jsonv1.DefaultOptionsV1())
}

// Set adds a field that is absent or null.
func Set[T any](p *Patch, path Path, value T) {
	*p = append(*p, jsonpatch.NewOperation("add", string(path), value))
}

// Insert puts items before position at of the list at path, which now holds existing.
func Insert[T any](p *Patch, path Path, existing []T, at int, items ...T) {
	if existing == nil && len(items) > 0 {
		Set(p, path, items)
		return
	}
	for i, item := range items {
		Set(p, path.Index(at+i), item)
	}
}

// Append puts items at the end of the list at path, which now holds existing.
func Append[T any](p *Patch, path Path, existing []T, items ...T) {
	Insert(p, path, existing, len(existing), items...)
}

// Merge adds to the map at path, which now holds existing, the entries whose keys it lacks.
func Merge(p *Patch, path Path, existing, entries map[string]string) {
	if existing == nil && len(entries) > 0 {
		Set(p, path, entries)
		return
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if _, ok := existing[key]; !ok {
			Set(p, path.Key(key), entries[key])
		}
	}
}
