package slurm

import (
	"iter"
	"path"
	"slices"
	"strings"
)

// longestScript bounds the memory that a script's words take.
const longestScript = 64 << 10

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
				arguments, found = rest, true
			}
		}
	}
	return arguments, found
}

// isProgram tells /usr/sbin/slurmd from /var/spool/slurmd.
func (d Daemon) isProgram(word string) bool {
	dir, name := path.Split(word)
	return (name == d.Program || name == "run-"+d.Program) && (dir == "" || strings.HasSuffix(dir, "bin/"))
}

// commands splits a shell script into the words of its simple commands. It knows quotes, escapes and comments, and no more.
func commands(script string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		var words []string
		var word []byte
		var quote byte
		text, inWord := script+"\n", false
		for i := 0; i < len(text); i++ {
			switch c := text[i]; {
			case c == '\\' && quote != '\'' && i+1 < len(text)-1:
				i++
				if text[i] != '\n' {
					word, inWord = append(word, text[i]), true
				}
			case quote != 0 && c == quote:
				quote = 0
			case quote == 0 && (c == '"' || c == '\''):
				quote, inWord = c, true
			case c == '#' && !inWord:
				i += strings.IndexByte(text[i:], '\n') - 1
			case quote != 0 || strings.IndexByte(" \t\r\n;&|", c) < 0:
				word, inWord = append(word, c), true
			default:
				if inWord {
					words, word, inWord = append(words, string(word)), word[:0], false
				}
				if len(words) > 0 && strings.IndexByte("\n;&|", c) >= 0 {
					if !yield(words) {
						return
					}
					words = nil
				}
			}
		}
	}
}
