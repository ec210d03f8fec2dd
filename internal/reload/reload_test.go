package reload_test

import (
	"os"
	"strconv"
	"testing"

	"github.com/slurmgate/slurmgate/internal/reload"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestAChangeIsLoadedOnceItHasLastedAndIsGood(t *testing.T) {
	path := t.TempDir() + "/number"
	files := reload.New(func(read reload.ReadFunc) (*int, error) {
		content, err := read(path)
		if err != nil {
			return nil, err
		}
		n, err := strconv.Atoi(string(content))
		return &n, err
	}, path)
	if value, err := files.Current(); value != nil || !os.IsNotExist(err) {
		t.Fatalf("without the file: got %v and %v", value, err)
	}
	expect.WriteFile(t, path, "1")
	files.Poll()
	for _, step := range []struct {
		content         string
		changed, broken bool
		want            int
	}{
		{"1", true, false, 1},
		{"1", false, false, 1},
		{"2", false, false, 1}, // Half of the next.
		{"23", false, false, 1},
		{"23", true, false, 23},
		{"x", false, false, 23},
		{"x", true, true, 23},
		{"x", false, true, 23},
	} {
		expect.WriteFile(t, path, step.content)
		expect.Equal(t, "changed at "+step.content, files.Poll(), step.changed)
		value, err := files.Current()
		expect.Equal(t, "the value at "+step.content, *value, step.want)
		expect.Equal(t, "broken at "+step.content, err != nil, step.broken)
	}
}
