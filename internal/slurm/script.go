package slurm

import (
	"iter"
	"slices"
	"strings"
)

// These bound the cost of reading a script: its bytes, and the words that are kept of each command.
const longestScript, longestCommand = 64 << 10, 256

// Arguments returns what follows the daemon's name in a command line, or in the script of a command line
// like sh -c SCRIPT. Variables in a script stay as they are written.
func (d Daemon) Arguments(words []string) (arguments []string, found bool) {
	if i := slices.IndexFunc(words, d.isProgram); i >= 0 {
		return words[i+1:], true
	}
	i := slices.IndexFunc(words, func(word string) bool {
		return strings.HasPrefix(word, "-") && !strings.HasPrefix(word, "--") && strings.HasSuffix(word, "c")
	})
	if i < 0 || i+1 == len(words) || len(words[i+1]) > longestScript || !strings.Contains(words[i+1], d.Program) {
		return nil, false
	}
	// The last command counts, since one like slurmd -C may come first.
	for command := range commands(words[i+1]) {
		// In the foreground a daemon has options, or is the command itself. In "pgrep slurmd" it is neither.
		if at := slices.IndexFunc(command, d.isProgram); at >= 0 {
			if rest := command[at+1:]; at == 0 || command[at-1] == "exec" || len(rest) > 0 && strings.HasPrefix(rest[0], "-") {
				arguments, found = append(arguments[:0], rest...), true
			}
		}
	}
	return arguments, found
}

// isProgram tells /usr/sbin/slurmd from /var/spool/slurmd.
func (d Daemon) isProgram(word string) bool {
	dir, named := strings.CutSuffix(word, d.Program)
	dir = strings.TrimSuffix(dir, "run-")
	return named && (dir == "" || strings.HasSuffix(dir, "bin/"))
}

// commands splits a shell script into the words of its simple commands. It knows quotes, escapes and comments, and no more.
// The next command overwrites the last.
func commands(script string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		var words []string
		var quote byte
		// All words share one string, in which the current one begins at start.
		var unquoted strings.Builder
		unquoted.Grow(len(script))
		text, start, inWord := script+"\n", 0, false
		for i := 0; i < len(text); i++ {
			switch c := text[i]; {
			case c == '\\' && quote != '\'' && i+1 < len(text)-1:
				i++
				if text[i] != '\n' {
					unquoted.WriteByte(text[i])
					inWord = true
				}
			case quote != 0 && c == quote:
				quote = 0
			case quote == 0 && (c == '"' || c == '\''):
				quote, inWord = c, true
			case c == '#' && !inWord:
				i += strings.IndexByte(text[i:], '\n') - 1
			case quote != 0 || !endsCommand(c) && c != ' ' && c != '\t' && c != '\r':
				unquoted.WriteByte(c)
				inWord = true
			default:
				if inWord && len(words) < longestCommand {
					words = append(words, unquoted.String()[start:])
				}
				start, inWord = unquoted.Len(), false
				if len(words) > 0 && endsCommand(c) {
					if !yield(words) {
						return
					}
					words = words[:0]
				}
			}
		}
	}
}

func endsCommand(c byte) bool { return c == '\n' || c == ';' || c == '&' || c == '|' }
