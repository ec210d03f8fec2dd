package text

import (
	"fmt"
	"strings"
)

// MostListed is how many names a message has.
const MostListed = 5

// Some lists the first few of many names, and counts the others.
func Some(names []string) string {
	if len(names) <= MostListed {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:MostListed], ", "), len(names)-MostListed)
}
