// Package conf reads slurm.conf as Slurm does.
//
// It does not know which release will read the file, so it reports as an error
// only what every release refuses. Unknown keys pass, and doubts are warnings.
package conf

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"time"
	"unique"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Limits on a file and all that it includes. Packages hostlist and slurm have those on nodes.
const (
	MaxBytes        = 16 << 20
	MaxIncludeDepth = 16
	// MaxIncludes counts a file each time that it is included.
	MaxIncludes = 25_000
	maxFindings = 100
)

// Config is what a slurm.conf says. With Errors, it is as much as could be read.
type Config struct {
	// Cluster is ClusterName, in lower case as Slurm keeps it.
	Cluster string
	// Controllers are the addresses that clients dial, primary first.
	Controllers []slurm.Endpoint
	// Hosts are the names in SlurmctldHost, primary first. StateDir is StateSaveLocation.
	Hosts    []string
	StateDir string
	// ControllerPort is the first port of SlurmctldPort.
	ControllerPort uint16
	// ControllerTimeout is how long a backup waits before it takes over.
	ControllerTimeout time.Duration
	// Accounting is slurmdbd and its backup; empty if the cluster has none.
	Accounting []slurm.Endpoint
	// IPv4 and IPv6 are the address families that Slurm resolves names in.
	IPv4, IPv6 bool
	// AuthType, CredType and SlurmUser are as written; empty if they are not set.
	AuthType, CredType, SlurmUser string
	// Complete is set unless an included file could not be seen.
	Complete bool
	// GresTypes are the generic resources that the cluster knows.
	GresTypes []string
	// TreeTopology is set if TopologyPlugin is topology/tree.
	TreeTopology bool
	// MaxNodes is MaxNodeCount; zero if it is not set.
	MaxNodes int

	Errors, Warnings []Finding
	// Tolerated are those of Errors on which slurmctld may start all the same, such as an address that no client can dial.
	Tolerated []Finding
	// Suffixed are those of Warnings about text after a host list's last bracket, which only older releases refuse.
	Suffixed []Finding

	topology topology
}

// Finding is an error or a warning. Line is zero if it is about a whole file.
type Finding struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Message string `json:"message"`
}

// String returns file:line: message.
func (f Finding) String() string {
	return position{f.File, f.Line}.String() + ": " + f.Message
}

// OpenFunc opens a file by the path that Slurm would use for it.
type OpenFunc func(path string) (io.ReadCloser, error)

// ErrNotMounted is what an OpenFunc returns for a file that Slurm may well
// have but the caller cannot see. What that file could define is then assumed.
var ErrNotMounted = errors.New("not mounted")

// NotMountedError is ErrNotMounted in other words, which follow the file's name in the warning.
type NotMountedError string

func (e NotMountedError) Error() string { return string(e) }
func (NotMountedError) Unwrap() error   { return ErrNotMounted }

// ErrSkipRest is what an OpenFunc returns to end the reading without a finding.
var ErrSkipRest = errors.New("the rest is skipped")

// OpenFile is the OpenFunc of the local file system. It opens only regular
// files, because anything else may block for ever.
func OpenFile(path string) (io.ReadCloser, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "open", Path: path, Err: errors.New("not a regular file")}
	}
	return os.Open(path) //nolint:gosec // Reading the named file is the purpose.
}

// Parse reads the slurm.conf at path, and the files that it includes.
func Parse(path string, open OpenFunc) *Config { return parse(path, open, false, nil) }

// Line is a logical line that is made of pairs, at least one.
type Line struct {
	File   string
	Number int
	Pairs  []Pair
}

// Visit is Parse that shows each line to visit first. If that returns false, the reading ends without a finding.
func Visit(path string, open OpenFunc, visit func(Line) bool) *Config {
	return parse(path, open, false, visit)
}

// ParseForLabels is Parse for the labels of partitions. It keeps the nodes' addresses,
// for which the gate has no memory, and applies slurm.MaxNodes and slurm.MaxPartitions.
func ParseForLabels(path string, open OpenFunc) *Config { return parse(path, open, true, nil) }

func parse(path string, open OpenFunc, forLabels bool, visit func(Line) bool) *Config {
	p := &parser{
		config:          &Config{topology: topology{nodes: map[string]int32{}, sets: map[string]*group{}}},
		forLabels:       forLabels,
		visit:           visit,
		partitionAt:     map[string]position{},
		lists:           map[string]*group{},
		defaultFeatures: map[string]unique.Handle[string]{},
		settings:        map[string]setting{},
	}
	p.walker = walker{open: open, onPairs: p.readPairs}
	if p.walk(path) && !p.stopped {
		p.resolveCluster(position{file: path})
		p.checkTopology()
	}
	p.config.Errors, p.config.Warnings, p.config.Tolerated = p.errors, p.warnings, p.tolerated
	return p.config
}

// parser gives meaning to the lines of slurm.conf, which its walker finds.
type parser struct {
	walker
	config    *Config
	forLabels bool
	visit     func(Line) bool

	settings        map[string]setting
	controllerHosts []setting

	// defaultFeatures and defaultNodes come from DEFAULT lines. They are worked out once, however many lines inherit them.
	defaultFeatures map[string]unique.Handle[string]
	defaultNodes    string
	defaultGroup    *group
	// partitionAt has the line of each partition, by name.
	partitionAt map[string]position
	// lists has each distinct Nodes of a partition.
	lists map[string]*group
	// listed is the cost of the lists of partitions and NodeSets, and nameBytes the size of the nodes' names and addresses.
	listed, nameBytes int
}
