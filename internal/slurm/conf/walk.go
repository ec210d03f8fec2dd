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
)

var errTooBig = errors.New("slurm.conf and its includes are over 16 MiB, which is the limit")

// walker reads a file in slurm.conf's syntax and follows its Include lines, in Slurm's order.
type walker struct {
	report
	open OpenFunc
	// onPairs gets each line that is neither empty nor an Include. rest is the end of the line, if that is not Key=Value.
	onPairs func(at position, ps pairs, rest string)
	// onInclude, unless it is nil, gets each Include before its file is read: the name as written, and the file's path.
	onInclude func(at position, name, path string)

	// dir holds the main file. Every relative Include starts from there.
	dir string
	// cluster is the last ClusterName so far, which replaces %c in an Include; nil before the first.
	cluster *string
	// including is the chain of open files, the main one first.
	including []string
	bytes     int64
	includes  int
}

// walk reads the main file with all that it includes, and reports whether the main file could be read.
func (w *walker) walk(path string) bool {
	w.dir = filepath.Dir(path)
	return w.readFile(position{file: path}, filepath.Clean(path))
}

// readFile reports whether it could read the file at path. It blames a failure on the line from.
func (w *walker) readFile(from position, path string) bool {
	file, err := w.open(path)
	if err != nil {
		w.cannotRead(from, path, err)
		return false
	}
	defer file.Close()
	w.including = append(w.including, path)
	defer func() { w.including = w.including[:len(w.including)-1] }()

	lines := lineReader{in: bufio.NewReader(&metered{file, &w.bytes})}
	if !w.checkEncoding(position{path, 1}, lines.in) {
		return false
	}
	for !w.stopped {
		line, number, err := lines.next()
		switch {
		case errors.Is(err, io.EOF):
			return true
		case errors.Is(err, errTooBig):
			w.stop(position{path, number}, err.Error())
		case err != nil:
			w.cannotRead(from, path, err)
			return false
		default:
			w.readLine(position{path, number}, line)
		}
	}
	return true
}

func (w *walker) readLine(at position, line string) {
	if name, rest, ok := cutInclude(line); ok {
		if rest = strings.Trim(rest, space); rest != "" {
			w.fail(at, fmt.Sprintf("%.80q follows the Include's path, which takes neither quotes nor spaces", rest))
		}
		w.include(at, name)
		return
	}
	ps, rest := cutPairs(line)
	if len(ps) == 0 && rest == "" {
		return
	}
	if rest == "" && ps[0].is(clusterName) {
		w.cluster = new(strings.ToLower(ps[0].Value))
	}
	w.onPairs(at, ps, rest)
}

func (w *walker) cannotRead(from position, path string, err error) {
	subject := "the file"
	if from.line > 0 {
		subject = fmt.Sprintf("the included file %.200q", path)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	switch {
	case errors.Is(err, ErrSkipRest):
		w.stopped = true
	case errors.Is(err, ErrNotMounted):
		w.unmounted = true
		where, _ := errors.AsType[NotMountedError](err)
		w.warn(from, fmt.Sprintf("%s %s, so it was not checked", subject, cmp.Or(where, "is on none of the configuration's volumes")))
	case errors.Is(err, fs.ErrNotExist):
		w.lose(from, subject+" does not exist")
	default:
		w.lose(from, fmt.Sprintf("%s cannot be read: %v", subject, err))
	}
}

// checkEncoding names the damage that editors do, and reports whether the text can be read on.
func (w *walker) checkEncoding(at position, in *bufio.Reader) bool {
	start, _ := in.Peek(in.Size()) // An error here comes again with the first line.
	switch {
	case bytes.HasPrefix(start, []byte("\xef\xbb\xbf")):
		w.fail(at, "the file starts with a UTF-8 byte order mark (BOM), which Slurm refuses; save it as UTF-8 without BOM")
		_, _ = in.Discard(3) // These bytes are in the buffer.
	case bytes.HasPrefix(start, []byte("\xff\xfe")), bytes.HasPrefix(start, []byte("\xfe\xff")):
		w.lose(at, "the file is UTF-16 with a byte order mark (BOM), which Slurm refuses; save it as UTF-8 without BOM")
		return false
	case bytes.Count(start, []byte("\r")) > 1 && !bytes.Contains(start, []byte("\n")):
		w.lose(at, "lines end in a bare CR, so Slurm reads the file as one line; save it with LF or CRLF line ends")
		return false
	}
	return true
}

func (w *walker) include(at position, written string) {
	name := written
	if strings.Contains(name, "%c") {
		if w.cluster == nil {
			w.missing(at, "Include uses %c, but no ClusterName comes before it")
			return
		}
		if strings.Count(name, "%c")*len(*w.cluster) > maxPath {
			w.lose(at, "Include makes a path that is too long")
			return
		}
		name = strings.ReplaceAll(name, "%c", *w.cluster)
	}
	path := filepath.Clean(name)
	if !filepath.IsAbs(path) {
		path = filepath.Join(w.dir, path)
	}
	if w.onInclude != nil {
		w.onInclude(at, written, path)
	}
	w.includes++
	switch start := slices.Index(w.including, path); {
	case name == "":
		w.lose(at, "Include names no file")
	case len(path) > maxPath:
		w.lose(at, "Include makes a path that is too long")
	case w.includes > MaxIncludes:
		w.stop(at, "files are included more than 25,000 times in all, which is the limit")
	case strings.Contains(name, "*"):
		w.lose(at, fmt.Sprintf("Include %.200q: Slurm does not expand globs; name each file", name))
	case start >= 0:
		w.stop(at, "include cycle: "+strings.Join(w.including[start:], " -> ")+" -> "+path)
	case len(w.including) > MaxIncludeDepth:
		w.stop(at, fmt.Sprintf("includes are nested more than %d deep, which is the limit", MaxIncludeDepth))
	default:
		w.readFile(at, path)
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
