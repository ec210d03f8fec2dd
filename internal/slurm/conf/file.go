package conf

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/text"
)

var errTooBig = errors.New("slurm.conf and its includes are over 16 MiB, which is the limit")

// readFile reads the file at path, which from asked for, and reports whether it could.
func (p *parser) readFile(from position, path string) bool {
	file, err := p.open(path)
	if err != nil {
		p.cannotRead(from, path, err)
		return false
	}
	defer file.Close()
	p.including = append(p.including, path)
	defer func() { p.including = p.including[:len(p.including)-1] }()

	lines := lineReader{in: bufio.NewReader(&metered{file, &p.bytes})}
	if !p.checkEncoding(position{path, 1}, lines.in) {
		return false
	}
	for !p.stopped {
		line, number, err := lines.next()
		switch {
		case errors.Is(err, io.EOF):
			return true
		case errors.Is(err, errTooBig):
			p.stop(position{path, number}, err.Error())
		case err != nil:
			p.cannotRead(from, path, err)
			return false
		default:
			p.readLine(position{path, number}, line)
		}
	}
	return true
}

func (p *parser) cannotRead(from position, path string, err error) {
	subject := "the file"
	if from.line > 0 {
		subject = fmt.Sprintf("the included file %.200q", path)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	switch {
	case errors.Is(err, ErrSkipRest):
		p.stopped = true
	case errors.Is(err, ErrNotMounted):
		p.unmounted = true
		where, _ := errors.AsType[NotMountedError](err)
		p.warn(from, fmt.Sprintf("%s %s, so it was not checked", subject, cmp.Or(where, "is on none of the configuration's volumes")))
	case errors.Is(err, fs.ErrNotExist):
		p.lose(from, subject+" does not exist")
	default:
		p.lose(from, fmt.Sprintf("%s cannot be read: %v", subject, err))
	}
}

// checkEncoding names the damage that editors do, and reports whether the text can be read on.
func (p *parser) checkEncoding(at position, in *bufio.Reader) bool {
	start, _ := in.Peek(in.Size()) // An error here comes again with the first line.
	switch {
	case bytes.HasPrefix(start, []byte("\xef\xbb\xbf")):
		p.fail(at, "the file starts with a UTF-8 byte order mark (BOM), which Slurm refuses; save it as UTF-8 without BOM")
		_, _ = in.Discard(3) // These bytes are in the buffer.
	case bytes.HasPrefix(start, []byte("\xff\xfe")), bytes.HasPrefix(start, []byte("\xfe\xff")):
		p.lose(at, "the file is UTF-16 with a byte order mark (BOM), which Slurm refuses; save it as UTF-8 without BOM")
		return false
	case bytes.Count(start, []byte("\r")) > 1 && !bytes.Contains(start, []byte("\n")):
		p.lose(at, "lines end in a bare CR, so Slurm reads the file as one line; save it with LF or CRLF line ends")
		return false
	}
	return true
}

func (p *parser) include(at position, name string) {
	if strings.Contains(name, "%c") {
		cluster, ok := p.settings[clusterName]
		if !ok {
			p.missing(at, "Include uses %c, but no ClusterName comes before it")
			return
		}
		if strings.Count(name, "%c")*len(cluster.value) > maxPath {
			p.lose(at, "Include makes a path that is too long")
			return
		}
		name = strings.ReplaceAll(name, "%c", strings.ToLower(cluster.value))
	}
	path := filepath.Clean(name)
	if !filepath.IsAbs(path) {
		path = filepath.Join(p.dir, path)
	}
	p.includes++
	switch start := slices.Index(p.including, path); {
	case name == "":
		p.lose(at, "Include names no file")
	case len(path) > maxPath:
		p.lose(at, "Include makes a path that is too long")
	case p.includes > MaxIncludes:
		p.stop(at, "files are included more than 25,000 times in all, which is the limit")
	case strings.Contains(name, "*"):
		p.lose(at, fmt.Sprintf("Include %.200q: Slurm does not expand globs; name each file", name))
	case start >= 0:
		p.stop(at, "include cycle: "+strings.Join(p.including[start:], " -> ")+" -> "+path)
	case len(p.including) > MaxIncludeDepth:
		p.stop(at, fmt.Sprintf("includes are nested more than %d deep, which is the limit", MaxIncludeDepth))
	default:
		p.readFile(at, path)
	}
}

// maxPath is Linux's PATH_MAX.
const maxPath = 4096

// metered fails once all the readers that share total have passed MaxBytes.
type metered struct {
	in    io.Reader
	total *int64
}

func (m *metered) Read(buffer []byte) (int, error) {
	n, err := m.in.Read(buffer)
	*m.total += int64(n)
	if *m.total > MaxBytes {
		return 0, errTooBig
	}
	return n, err
}

// IsReady reports whether the content of a file "ready", by which whoever
// writes slurm.conf can hold its readers back, says true.
func IsReady(content []byte) bool {
	return strings.EqualFold(strings.TrimSpace(text.Decode(content)), "true")
}
