package yamldoc

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	jsonfields "k8s.io/apimachinery/third_party/forked/golang/json"
	kjson "sigs.k8s.io/json"
)

// Decode decodes JSON as the API server does: by exact key, ignoring unknown fields.
func Decode[T any](content []byte) (value T, err error) {
	if err := kjson.UnmarshalCaseSensitivePreserveInts(content, &value); err != nil {
		return value, explain(err, content, reflect.TypeFor[T]())
	}
	return value, nil
}

// DecodeStrict is Decode, with unknown and repeated fields as errors.
func DecodeStrict[T any](content []byte) (value T, err error) {
	unknown, err := kjson.UnmarshalStrict(content, &value)
	if err != nil {
		return value, explain(err, content, reflect.TypeFor[T]())
	}
	return value, errors.Join(unknown...)
}

// explain names the field that err is about.
func explain(err error, content []byte, target reflect.Type) error {
	if isSyntax, _ := kjson.SyntaxErrorOffset(err); isSyntax {
		return err
	}
	if path, invalid := findInvalid(json.NewDecoder(bytes.NewReader(content)), target); invalid != nil {
		return fmt.Errorf("%.200s: %w", cmp.Or(strings.TrimPrefix(path, "."), "the document"), invalid)
	}
	return inYAMLTerms(err, "the document")
}

// findInvalid reads one value, and returns the first part of it that a type with its own
// decoder refuses, such as a quantity. Package json reports those without field or value.
func findInvalid(decoder *json.Decoder, target reflect.Type) (path string, invalid error) {
	plain := target
	for plain.Kind() == reflect.Pointer {
		plain = plain.Elem()
	}
	if pointer := reflect.PointerTo(plain); pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		var value json.RawMessage
		if err := cmp.Or(decoder.Decode(&value), json.Unmarshal(value, reflect.New(target).Interface())); err != nil {
			return "", fmt.Errorf("invalid value %.80s: %w", value, inYAMLTerms(err, "it"))
		}
		return "", nil
	}
	opening, _ := decoder.Token() // The syntax has been checked.
	if opening != json.Delim('{') && opening != json.Delim('[') {
		return "", nil
	}
	for i := 0; decoder.More(); i++ {
		var key string
		if opening == json.Delim('{') {
			token, _ := decoder.Token()
			key, _ = token.(string)
		}
		if path, invalid := findInvalid(decoder, elementType(plain, key)); invalid != nil && opening == json.Delim('[') {
			return fmt.Sprintf("[%d]%s", i, path), invalid
		} else if invalid != nil {
			return "." + key + path, invalid
		}
	}
	_, _ = decoder.Token()
	return "", nil
}

// elementType returns the type of what a struct, map or slice holds under key.
func elementType(parent reflect.Type, key string) reflect.Type {
	if parent.Kind() == reflect.Map || parent.Kind() == reflect.Slice {
		return parent.Elem()
	}
	if field, _, _, err := jsonfields.LookupPatchMetadataForStruct(parent, key); err == nil {
		return field
	}
	return reflect.TypeFor[json.RawMessage]()
}

// inYAMLTerms rewords a type mismatch, which package json reports in Go's terms. whole names a value that is no field.
func inYAMLTerms(err error, whole string) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	found := strings.NewReplacer("object", "mapping", "array", "list", "bool", "boolean").Replace(mismatch.Value)
	want := "a number"
	switch mismatch.Type.Kind() {
	case reflect.String:
		want = "text; put the value in quotes"
	case reflect.Bool:
		want = "true or false"
	case reflect.Slice:
		want = "a list"
	case reflect.Map, reflect.Struct:
		want = "a mapping"
	}
	return fmt.Errorf("%s has a %s where it needs %s", cmp.Or(mismatch.Field, whole), found, want)
}
