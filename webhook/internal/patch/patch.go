// Package patch builds JSON patches that only add, up to a limit of size.
//
// Diffing a decoded Pod against a changed copy would be shorter, but a diff
// compares lists by index: put a container in front, and the fields that this
// build's types do not know end up on the wrong one.
package patch

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
)

// MaxBytes bounds a patch, which can repeat a value for each container or affinity term.
const MaxBytes = 1 << 20

var errTooBig = errors.New("the change to this Pod would be over 1 MiB, which is the limit; give it fewer node affinity terms, variables or mounts")

// Path is a JSON pointer.
type Path string

var escaper = strings.NewReplacer("~", "~0", "/", "~1")

// Key returns the path of a field, or of an entry in a map.
func (p Path) Key(key string) Path { return p + "/" + Path(escaper.Replace(key)) }

// Index returns the path of an item in a list.
func (p Path) Index(i int) Path { return p + "/" + Path(strconv.Itoa(i)) }

// Patch is a list of operations, applied in order. After an error it takes no more.
type Patch struct {
	Operations []jsonpatch.Operation
	Err        error
	// encoded has a comma before each operation.
	encoded []byte
}

// JSON returns the operations of a patch that has any.
func (p *Patch) JSON() []byte { return slices.Concat([]byte("["), p.encoded[1:], []byte("]")) }

// Set adds a field, or replaces its value.
func Set[T any](p *Patch, path Path, value T) {
	if p.Err != nil {
		return
	}
	if p.Operations == nil {
		// A worker's patch fits in these.
		p.Operations, p.encoded = make([]jsonpatch.Operation, 0, 32), make([]byte, 0, 4096)
	}
	p.Operations = append(p.Operations, jsonpatch.NewOperation("add", string(path), value))
	type plain jsonpatch.Operation // Its own MarshalJSON encodes the value twice.
	encoded, err := json.Marshal((*plain)(&p.Operations[len(p.Operations)-1]))
	if err == nil && len(p.encoded)+len(encoded)+2 > MaxBytes {
		err = errTooBig
	}
	if err != nil {
		*p = Patch{Err: err}
		return
	}
	p.encoded = append(append(p.encoded, ','), encoded...)
}

// Insert puts items before position at of the list at path, which now holds existing.
func Insert[T any](p *Patch, path Path, existing []T, at int, items ...T) {
	if existing == nil && len(items) > 0 {
		Set(p, path, items)
		return
	}
	for i := 0; i < len(items) && p.Err == nil; i++ {
		Set(p, path.Index(at+i), items[i])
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
