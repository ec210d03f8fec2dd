package podspec

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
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

// Options reads the daemon's command line as getopt does, if the container spells
// it out. The keys are like -N and --conf. An option without a value has an empty one.
func (d Daemon) Options(c *corev1.Container) map[string]string {
	words, options := slices.Concat(c.Command, c.Args), map[string]string{}
	if len(c.Command) > 0 {
		// What comes before the program are the options of a wrapper.
		start := slices.IndexFunc(words, func(word string) bool { return path.Base(word) == d.Program })
		if start < 0 {
			return options
		}
		words = words[start:]
	}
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

// ConfigFromEnv returns the container's SLURM_CONF, if the Pod spells it out.
func ConfigFromEnv(c *corev1.Container) string {
	for _, variable := range slices.Backward(c.Env) {
		if variable.Name == "SLURM_CONF" {
			if path.IsAbs(variable.Value) {
				return path.Clean(variable.Value)
			}
			break
		}
	}
	return ""
}
