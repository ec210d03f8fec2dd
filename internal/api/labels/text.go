package labels

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/suggest"
)

// maxLength is Kubernetes' limit on a value, on a key's name and on a DNS label.
const maxLength = 63

// Value turns any text into a valid label value. NFD would drop an invalid one
// without a trace on the Node.
func Value(text string) string { return clean(text, "._") }

// clean keeps letters, digits and the extra characters, joins what stood apart
// with dashes, and makes both ends alphanumeric.
func clean(text, extra string) string {
	words := strings.FieldsFunc(text, func(r rune) bool {
		return !isAlphanumeric(r) && r != '-' && !strings.ContainsRune(extra, r)
	})
	joined := strings.TrimLeft(strings.Join(words, "-"), "-"+extra)
	return strings.TrimRight(joined[:min(len(joined), maxLength)], "-"+extra)
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// Partition returns the label of the nodes in a Slurm partition. With no
// cluster, it is that of any cluster's partition of that name.
func Partition(cluster, name string) Key {
	key := "partition." + Prefix + distinct(name, Value(name))
	if cluster = strings.ToLower(cluster); cluster != "" {
		key = distinct(cluster, clean(cluster, "")) + "." + key
	}
	return Key(key)
}

// distinct adds a checksum to a name that cleaning changed, so that two names never share a label.
func distinct(original, cleaned string) string {
	if cleaned == original {
		return original
	}
	sum := fmt.Sprintf("-%08x", crc32.ChecksumIEEE([]byte(original)))
	return strings.TrimPrefix(cleaned[:min(len(cleaned), maxLength-len(sum))]+sum, "-")
}

// ParseWord finds text among words, ignoring letter case and surrounding spaces.
func ParseWord[W ~string](text string, words []W) (W, error) {
	if word, ok := FindWord(text, words); ok {
		return word, nil
	}
	text, known := strings.TrimSpace(text), make([]string, len(words))
	for i, word := range words {
		known[i] = string(word)
	}
	return "", fmt.Errorf("%.80q is not known%s; use %s", text, suggest.Hint(text, known), strings.Join(known, ", "))
}

// FindWord is ParseWord for a text that may well be something else.
func FindWord[W ~string](text string, words []W) (W, bool) {
	for _, word := range words {
		if strings.EqualFold(strings.TrimSpace(text), string(word)) {
			return word, true
		}
	}
	return "", false
}

// Members returns, sorted, the rest of each true label's key that begins with prefix.
func Members(all map[string]string, prefix string) (names []string) {
	for key, value := range all {
		if name, ok := strings.CutPrefix(key, prefix); ok && value == True {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
