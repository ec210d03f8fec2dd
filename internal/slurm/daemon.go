package slurm

import (
	"slices"
	"strings"
)

// Daemon is a Slurm program, with the options of its own that take a value.
type Daemon struct {
	Program string
	Short   string
	Long    []string
	// Attached are the short options whose value is optional, and so never the next word.
	Attached string
}

// Slurmd has the options of 22.05 to 26.05.
var Slurmd = Daemon{
	Program: "slurmd", Short: "dfLnN", Attached: "F",
	Long: []string{"authinfo", "ca-cert-file", "conf", "conf-server", "extra", "instance-id", "instance-type", "parameters"},
}

// The other daemons, in the same releases.
var (
	Slurmctld  = Daemon{Program: "slurmctld", Short: "fLn"}
	Slurmdbd   = Daemon{Program: "slurmdbd", Short: "n"}
	Slurmrestd = Daemon{Program: "slurmrestd", Short: "adfgstu", Long: []string{"max-connections"}}
	Sackd      = Daemon{Program: "sackd", Short: "f", Long: []string{"ca-cert-file", "conf-server", "jwks-file", "key-file", "port"}}
)

// Daemon returns the one that a Pod of the role runs. A login Pod need not run its own.
func (r Role) Daemon() Daemon {
	return map[Role]Daemon{Controller: Slurmctld, Worker: Slurmd, Login: Sackd, Accounting: Slurmdbd, REST: Slurmrestd}[r]
}

// Options reads the daemon's arguments as getopt does. The keys are like -N and --conf. An option without a value has an empty one.
func (d Daemon) Options(words []string) map[string]string {
	options := map[string]string{}
	for i := 0; i < len(words) && words[i] != "--"; i++ {
		if option := d.readWord(words[i], options); option != "" && i+1 < len(words) {
			i++
			options[option] = words[i]
		}
	}
	return options
}

// readWord adds the options in one word, and returns the option whose value is the next word, if there is one.
func (d Daemon) readWord(word string, options map[string]string) (pending string) {
	if strings.HasPrefix(word, "--") {
		option, value, attached := strings.Cut(word, "=")
		options[option] = value
		if !attached && slices.Contains(d.Long, option[2:]) {
			return option
		}
		return ""
	}
	// A word of options has each letter once or twice, as in -vv, and so is short up to its value.
	const longestCluster = 32
	for i := 1; strings.HasPrefix(word, "-") && i < min(len(word), longestCluster); i++ {
		letter, rest := word[i:i+1], word[i+1:]
		switch {
		case strings.Contains(d.Short, letter) && rest == "":
			return "-" + letter
		case strings.Contains(d.Short+d.Attached, letter):
			options["-"+letter] = rest
			return ""
		}
		options["-"+letter] = ""
	}
	return ""
}
