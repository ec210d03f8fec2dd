// Package manifest finds the Pods in a file of Kubernetes objects and patches
// them, keeping the file's comments and its order of keys.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	applypatch "github.com/evanphx/json-patch/v5"
	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/text"
	"github.com/slurmgate/slurmgate/internal/yamldoc"
)

// MaxDepth limits the nesting of a document. Each level is read again in a List, and indented in the output.
const MaxDepth = 200

// Manifest is the documents of one or more files.
type Manifest []*Document

// Document is one object, a list of objects, or only comments.
type Document struct {
	Pods       []Pod
	ConfigMaps []*corev1.ConfigMap
	// Warnings tell of a slurm.role that is on none of the Pods.
	Warnings []string

	source yamldoc.Document
	// patch has the operations for all of the Pods. It is applied once, on output.
	patch []jsonpatch.Operation
	// itemTypes has the operations that give the items of a typed list their own kind.
	itemTypes []jsonpatch.Operation
}

// Parse reads YAML documents, or JSON objects one after the other.
func Parse(content []byte) (Manifest, error) {
	sources, err := yamldoc.Split(separateJSON([]byte(text.Decode(content))))
	if err != nil {
		return nil, err
	}
	var documents Manifest
	for _, source := range sources {
		document := &Document{source: source}
		if source.JSON != nil {
			if err := document.read(); err != nil {
				return nil, fmt.Errorf("line %d: %w", source.Line, err)
			}
		}
		documents = append(documents, document)
	}
	return documents, nil
}

func (d *Document) read() error {
	decoder := json.NewDecoder(bytes.NewReader(d.source.JSON))
	decoder.UseNumber()
	for depth := 0; depth <= MaxDepth; {
		switch token, err := decoder.Token(); {
		case err != nil: // The JSON is valid, so this is its end.
			return d.findPods(d.source.JSON, "", objectType{})
		case token == json.Delim('{'), token == json.Delim('['):
			depth++
		case token == json.Delim('}'), token == json.Delim(']'):
			depth--
		}
	}
	return fmt.Errorf("mappings and lists are nested more than %d deep, which is the limit", MaxDepth)
}

// separateJSON turns a stream of JSON objects, as jq prints it, into YAML documents.
func separateJSON(content []byte) []byte {
	var objects [][]byte
	for decoder := json.NewDecoder(bytes.NewReader(content)); ; {
		var object json.RawMessage
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return bytes.Join(objects, []byte("\n---\n"))
		} else if err != nil {
			return content
		}
		objects = append(objects, object)
	}
}

// Apply patches one of the document's Pods.
func (d *Document) Apply(pod Pod, patch []jsonpatch.Operation) {
	for _, operation := range patch {
		operation.Path = pod.path + operation.Path
		d.patch = append(d.patch, operation)
	}
}

func applyJSON(document []byte, patch []jsonpatch.Operation) ([]byte, error) {
	if len(patch) == 0 {
		return document, nil
	}
	encoded, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	decoded, err := applypatch.DecodePatch(encoded)
	if err != nil {
		return nil, err
	}
	return decoded.ApplyWithOptions(document, &applypatch.ApplyOptions{})
}

// MarshalJSON gives a single object as it is, and any other number as a List.
func (m Manifest) MarshalJSON() ([]byte, error) {
	m = slices.DeleteFunc(slices.Clone(m), func(d *Document) bool { return d.source.JSON == nil })
	var objects [][]byte
	for _, document := range m {
		patch := document.patch
		if len(m) > 1 {
			// kubectl infers the kind of an item only in the outermost list.
			patch = slices.Concat(document.itemTypes, patch)
		}
		object, err := applyJSON(document.source.JSON, patch)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", document.source.Line, err)
		}
		objects = append(objects, object)
	}
	if len(objects) == 1 {
		return objects[0], nil
	}
	return fmt.Appendf(nil, `{"apiVersion":"v1","kind":"List","items":[%s]}`, bytes.Join(objects, []byte(","))), nil
}

// WriteYAML writes the documents. Those that were YAML and were not patched come out as they came in.
func (m Manifest) WriteYAML(w io.Writer) error {
	texts := make([]string, len(m))
	for i, document := range m {
		content, err := document.yaml()
		if err != nil {
			return fmt.Errorf("line %d: %w", document.source.Line, err)
		}
		texts[i] = strings.TrimSuffix(content, "\n") + "\n"
	}
	_, err := io.WriteString(w, strings.Join(texts, "---\n"))
	return err
}
