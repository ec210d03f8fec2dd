package suggest

import (
	"strings"
	"testing"
)

func TestHintNamesOnlyANearWord(t *testing.T) {
	candidates := []string{"worker", "login", "rest"}
	for word, want := range map[string]string{
		"wroker":                     ` (did you mean "worker"?)`,
		"LOGON":                      ` (did you mean "login"?)`,
		"rst":                        ` (did you mean "rest"?)`,
		"database":                   "",
		strings.Repeat("worker", 99): "",
	} {
		if got := Hint(word, candidates); got != want {
			t.Errorf("Hint(%q) = %q, want %q", word, got, want)
		}
	}
}
