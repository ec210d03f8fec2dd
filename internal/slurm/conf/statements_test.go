package conf_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestStatementsFollowIncludesAndListEachFileOnce(t *testing.T) {
	files := fstest.MapFS{
		"etc/main.conf":  {Data: []byte("ClusterName=Lab\n\nInclude d/%c.conf\nInclude d/lab.conf\nInclude none\nA=1 B\n")},
		"etc/d/lab.conf": {Data: []byte("# nested\nInclude beside\n")},
		"etc/beside":     {Data: []byte("C=2 \\\n D=3\n")},
	}
	statements, errors := conf.Statements("etc/main.conf", func(path string) (io.ReadCloser, error) { return files.Open(path) })
	var got strings.Builder
	for _, s := range statements {
		fmt.Fprintf(&got, "%s:%d %q %v %v %t\n", s.File, s.Line, s.Target, s.Keys, s.Values, s.Problem != "")
	}
	expect.Equal(t, "the statements", got.String(), `etc/main.conf:1 "" [ClusterName] [Lab] false
etc/main.conf:3 "etc/d/lab.conf" [] [] false
etc/d/lab.conf:2 "etc/beside" [] [] false
etc/beside:1 "" [C D] [2 3] false
etc/main.conf:4 "etc/d/lab.conf" [] [] false
etc/main.conf:5 "etc/none" [] [] false
etc/main.conf:6 "" [A] [1] true
`)
	expect.Equal(t, "the errors", fmt.Sprint(errors), `[etc/main.conf:5: the included file "etc/none" does not exist]`)
}
