// Package sack is the part of auth/slurm that slurmgate needs: its key files, and
// the socket on which Slurm's commands ask a daemon to sign and to verify for them.
package sack

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// The key files, and the variables that tell a daemon where they are. Slurm prefers the first.
const (
	JWKSFile     = "slurm.jwks"
	JWKSVariable = "SLURM_SACK_JWKS"
	KeyFile      = "slurm.key"
	KeyVariable  = "SLURM_SACK_KEY"
)

// minKeySize is Slurm's limit for a key in slurm.jwks.
const minKeySize = 16

// maxBrackets bounds the nesting of slurm.jwks. hujson has no limit of its own, and would overflow the stack.
const maxBrackets = 10_000

// key has no id if it is slurm.key.
type key struct {
	id     string
	secret []byte
}

// Keys are those of one file. The first one signs.
type Keys []key

// Equal reports whether both have the same keys, in the same order.
func (keys Keys) Equal(other Keys) bool {
	return slices.EqualFunc(keys, other, func(a, b key) bool { return a.id == b.id && bytes.Equal(a.secret, b.secret) })
}

// ParseKeys reads the content of JWKSFile or KeyFile. No error shows a key.
func ParseKeys(name string, content []byte) (Keys, error) {
	if name == JWKSFile {
		return parseJWKS(content)
	}
	if len(content) == 0 {
		return nil, errors.New("it is empty")
	}
	return Keys{{secret: content}}, nil
}

// jwksEntries returns the objects in the file's list "keys", or nothing if the file has another form.
// It drops the parsers' errors, because they quote the text and so could show a key.
func jwksEntries(content []byte) []map[string]any {
	if bytes.Count(content, []byte("["))+bytes.Count(content, []byte("{")) > maxBrackets {
		return nil
	}
	// Slurm reads JSON with json-c, which allows comments and trailing commas.
	// hujson overwrites its input, and needs a newline after a final comment.
	standard, err := hujson.Standardize(slices.Concat(content, []byte("\n")))
	if err != nil {
		return nil
	}
	// Slurm matches names by exact case. Maps do so too, and structs would not.
	var file map[string]json.RawMessage
	var entries []map[string]any
	if json.Unmarshal(standard, &file) != nil || json.Unmarshal(file["keys"], &entries) != nil {
		return nil
	}
	return entries
}

// parseJWKS refuses a file with which a Slurm daemon would not start.
func parseJWKS(content []byte) (Keys, error) {
	entries := jwksEntries(content)
	if len(entries) == 0 {
		return nil, errors.New(`it is not JSON like {"keys": [{"kid": "1", "kty": "oct", "alg": "HS256", "k": "BASE64"}]}`)
	}
	keys, seen, hasDefault := make(Keys, len(entries)), map[string]bool{}, false
	for i, entry := range entries {
		field := func(name string) string {
			text, _ := entry[name].(string)
			return text
		}
		id, isDefault := field("kid"), strings.EqualFold(field("use"), "default")
		secret, err := base64.RawURLEncoding.DecodeString(strings.NewReplacer("+", "-", "/", "_", "=", "").Replace(field("k")))
		switch {
		case id == "":
			return nil, fmt.Errorf("key number %d has no kid, which must be a string", i+1)
		case seen[id]:
			return nil, fmt.Errorf("two keys have the kid %.40q", id)
		case !strings.EqualFold(field("kty"), "oct") || !strings.EqualFold(field("alg"), "HS256"):
			return nil, fmt.Errorf(`the key %.40q needs "kty": "oct" and "alg": "HS256"`, id)
		case err != nil || len(secret) < minKeySize:
			return nil, fmt.Errorf("the k of the key %.40q is not %d bytes or more in base64", id, minKeySize)
		case isDefault && hasDefault:
			return nil, errors.New(`two keys have "use": "default"`)
		}
		keys[i], seen[id] = key{id, secret}, true
		if isDefault {
			keys[0], keys[i], hasDefault = keys[i], keys[0], true
		}
	}
	return keys, nil
}

// LocalKeys reads the keys that a daemon in this container would.
func LocalKeys() (Keys, error) {
	dir := "/etc/slurm"
	if conf := os.Getenv("SLURM_CONF"); conf != "" {
		dir = filepath.Dir(conf)
	}
	for _, file := range [][2]string{{JWKSFile, JWKSVariable}, {KeyFile, KeyVariable}} {
		path, named := os.LookupEnv(file[1])
		if !named {
			path = filepath.Join(dir, file[0])
		}
		content, err := os.ReadFile(path) //nolint:gosec // The Pod names the file.
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		keys, err := ParseKeys(file[0], content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return keys, nil
	}
	return nil, fmt.Errorf("%s or %s: %w", JWKSFile, KeyFile, fs.ErrNotExist)
}
