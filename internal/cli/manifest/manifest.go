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

	"github.com/slurmgate/slurmgate/internal/yamldoc"
)

// Manifest is the documents of one or more files.
type Manifest []*Document

// Document is one object, a list of objects, or only comments.
type Document struct {
	Pods []Pod
	// Warnings tell of a slurm.role that is on none of the Pods.
	Warnings []string

	source  yamldoc.Document
	applied []jsonpatch.Operation
}

// Parse reads YAML documents, or JSON objects one after the other.
func Parse(content []byte) (Manifest, error) {
	sources, err := yamldoc.Split(separateJSON(content))
	if err != nil {
		return nil, err
	}
	var documents Manifest
	for _, source := range sources {
		document := &Document{source: source}
		if source.JSON != nil {
			if err := document.findPods(source.JSON, ""); err != nil {
				return nil, fmt.Errorf("line %d: %w", source.Line, err)
			}
		}
		documents = append(documents, document)
	}
	return documents, nil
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
func (d *Document) Apply(pod Pod, patch []jsonpatch.Operation) error {
	if len(patch) == 0 {
		return nil
	}
	patch = slices.Clone(patch)
	for i := range patch {
		patch[i].Path = pod.path + patch[i].Path
	}
	encoded, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	decoded, err := applypatch.DecodePatch(encoded)
	if err != nil {
		return err
	}
	d.applied = append(d.applied, patch...)
	d.source.JSON, err = decoded.ApplyWithOptions(d.source.JSON, &applypatch.ApplyOptions{})
	return err
}

// MarshalJSON gives a single object as it is, and any other number as a List.
func (m Manifest) MarshalJSON() ([]byte, error) {
	var objects [][]byte
	for _, document := range m {
		if document.source.JSON != nil {
			objects = append(objects, document.source.JSON)
		}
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
		text, err := document.yaml()
		if err != nil {
			return fmt.Errorf("line %d: %w", document.source.Line, err)
		}
		texts[i] = strings.TrimSuffix(text, "\n") + "\n"
	}
	_, err := io.WriteString(w, strings.Join(texts, "---\n"))
	return err
}
