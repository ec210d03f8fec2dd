package initcontainer

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Values are what a template is rendered with.
type Values struct {
	Role     slurm.Role
	Image    string
	MaxTries int
	// Master is the primary controller's host; empty if only slurm.conf knows it.
	Master string
	// ConfigFile is the path of slurm.conf in the init containers; empty if there is none.
	ConfigFile string
	GateArgs   []string
}

// key differs for any two Values, since none of their texts has a NUL.
func (v Values) key() string {
	return strings.Join(append([]string{string(v.Role), v.Image, strconv.Itoa(v.MaxTries), v.Master, v.ConfigFile}, v.GateArgs...), "\x00")
}

// data is what a template sees. Its exported names are a promise to users.
type data struct {
	Role               string
	InitContainerImage text
	MaxTries           int
	ConfigFile         text
	ConfigDir          text
	HasMasterAddr      bool

	values   Values
	runsGate bool
}

// MasterAddr fails rather than render a command that waits for no host.
func (d *data) MasterAddr() (text, error) {
	if !d.HasMasterAddr {
		return "", errNoMaster
	}
	return text(d.values.Master), nil
}

var errNoMaster = errors.New("it uses .MasterAddr; set the annotation slurm.controller, or masterAddr in slurmgate's configuration")

// GateArgs returns the arguments for slurmgate-gate.
func (d *data) GateArgs() textList {
	d.runsGate = true
	list := make(textList, len(d.values.GateArgs))
	for i, arg := range d.values.GateArgs {
		list[i] = text(arg)
	}
	return list
}

// text is a value that cannot change a template's structure. It compares like
// any string, but prints as a token of letters and digits, which is exchanged
// for the value once the YAML has been parsed. So a host named "no" or "::1"
// stays that, quoted or not.
type text string

func (t text) String() string { return "slurmgateText" + hex.EncodeToString([]byte(t)) + "End" }

var token = regexp.MustCompile(`slurmgateText((?:[0-9a-f]{2})*)End`)

// restore exchanges the tokens in a JSON document for their values.
func restore(document []byte) []byte {
	return token.ReplaceAllFunc(document, func(match []byte) []byte {
		// Neither call can fail: the pattern is hexadecimal, and the value a string.
		value, _ := hex.DecodeString(string(token.FindSubmatch(match)[1]))
		quoted, _ := json.Marshal(string(value))
		return quoted[1 : len(quoted)-1]
	})
}

// textList prints as a YAML list on one line, and can be ranged over.
type textList []text

func (l textList) String() string {
	return "[" + strings.ReplaceAll(slurm.JoinList(l), ",", ", ") + "]"
}
