// Package slurmconfs holds slurm.conf files with the verdict that each must
// get. The parser's tests read them, and the end-to-end tests give the same
// files to real controllers, which keeps the verdicts true.
package slurmconfs

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Case is one configuration.
type Case struct {
	Name string
	// Files maps names to contents. The main file is slurm.conf.
	Files map[string]string
	// Error is part of the first error; empty if some release accepts the files.
	Error string
	// Warning is part of the first warning; empty if there is none.
	Warning string
	// Partitions maps each partition to its nodes, sorted and joined by spaces.
	Partitions map[string]string
}

// Write puts the files into dir and returns the path of the main one.
func (c Case) Write(dir string) (string, error) {
	for name, content := range c.Files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return "", err
		}
	}
	return filepath.Join(dir, "slurm.conf"), nil
}

// Opener opens files by name. Any other is known to be absent.
func Opener(files map[string]string) func(string) (io.ReadCloser, error) {
	return func(name string) (io.ReadCloser, error) {
		text, ok := files[name]
		if !ok {
			return nil, fs.ErrNotExist
		}
		return io.NopCloser(strings.NewReader(text)), nil
	}
}

// Spare is a partition that every case has and none lists. Without one, 22.05
// would refuse each file for that reason alone.
const Spare = "spare"

// Runtime is what slurmctld needs to start in a container.
const Runtime = `SlurmUser=root
StateSaveLocation=/tmp/state
SlurmctldPidFile=/tmp/slurmctld.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
MaxNodeCount=200
PartitionName=` + Spare + ` Nodes=""
`

const head = "ClusterName=Lab\nSlurmctldHost=localhost\n"

// with returns a valid file with lines added from line 3 on, and included files as name, content.
func with(lines string, included ...string) map[string]string {
	files := only(head + lines + "\n")
	for i := 0; i < len(included); i += 2 {
		files[included[i]] = included[i+1]
	}
	return files
}

func only(lines string) map[string]string { return map[string]string{"slurm.conf": lines + Runtime} }

// Cases is the list. Nodes are in the state CLOUD, so that nobody resolves their names.
var Cases = []Case{
	{Name: "no nodes at all", Files: with("PartitionName=p Nodes=ALL"), Partitions: map[string]string{"p": ""}},
	{
		Name:       "CRLF",
		Files:      map[string]string{"slurm.conf": strings.ReplaceAll(head+Runtime+"NodeName=a \\\n State=CLOUD\nPartitionName=p Nodes=a\n", "\n", "\r\n")},
		Partitions: map[string]string{"p": "a"},
	},
	{
		Name:       "letter case and spaces",
		Files:      with("  nodename = n[08-10]\tSTATE= CLOUD\npartitionNAME =P nodes=all"),
		Partitions: map[string]string{"P": "n08 n09 n10"},
	},
	{
		Name:       "continuations add no space and may carry a comment",
		Files:      with("NodeName=no\\ # first half\nde[1-2] State=CLOUD\nPartitionName=p \\\nNodes=node2"),
		Partitions: map[string]string{"p": "node2"},
	},
	{
		Name:       "an escaped hash is text",
		Files:      with(`NodeName=a State=CLOUD Feature=x\#y` + "\n" + `NodeSet=s Feature=x\#y` + "\nPartitionName=p Nodes=s"),
		Partitions: map[string]string{"p": "a"},
	},
	{
		Name: "defaults merge, and features replace",
		Files: with(`NodeName=default Features=base
NodeName=DEFAULT State=CLOUD
NodeName=a
NodeName=b Features=own
NodeName=DEFAULT Feature=strong
NodeName=c
NodeName=d Features=base Feature=own
NodeSet=based Feature=base
NodeSet=owned Feature=own Nodes=c
PartitionName=DEFAULT Nodes=based
PartitionName=DEFAULT MaxTime=5
PartitionName=p
PartitionName=q Nodes=owned
PartitionName=r Nodes=""
PartitionName=s Nodes="a  d"`),
		Partitions: map[string]string{"p": "a", "q": "b c d", "r": "", "s": "a d"},
	},
	{
		Name:       "a NodeSet may use a later one",
		Files:      with("NodeName=a,b State=CLOUD\nNodeSet=outer Nodes=inner,a\nNodeSet=inner Nodes=b\nPartitionName=p Nodes=outer"),
		Partitions: map[string]string{"p": "a b"},
	},
	{
		Name:       "an unused NodeSet may name anything",
		Files:      with("NodeSet=s Nodes=ghost\nPartitionName=p"),
		Partitions: map[string]string{"p": ""},
	},
	{
		Name:       "includes nest and know the cluster's name",
		Files:      with("INCLUDE\t%c.conf # nodes", "lab.conf", "NodeName=a State=CLOUD\ninclude more.conf\n", "more.conf", "PartitionName=p Nodes=a"),
		Partitions: map[string]string{"p": "a"},
	},
	{Name: "an empty include", Files: with("Include empty.conf", "empty.conf", "")},
	{Name: "legacy controller keys", Files: only("ClusterName=lab\nControlMachine=localhost\nControlAddr=127.0.0.1\n")},
	{Name: "a port range", Files: with("SlurmctldPort=6817-6819")},
	{Name: "numbers as C reads them", Files: with("MaxJobCount=10k\nKillWait=0x1e\nMinJobAge=0300\nTreeWidth=INFINITE")},
	{Name: "a repeated setting", Files: with("SlurmctldTimeout=10\nSlurmctldTimeout=20"), Warning: "4: SlurmctldTimeout is also set at"},
	{Name: "legacy keys beside SlurmctldHost", Files: with("ControlMachine=old"), Warning: "3: ControlMachine is ignored"},
	{Name: "an empty value swallows the next pair", Files: with("NodeName=a State=CLOUD Feature= CPUs=4"), Warning: `3: Feature= is followed by a space, so Slurm takes "CPUs=4"`},
	{
		Name:       "text after the last bracket",
		Files:      with("NodeName=n[1-2]-ib State=CLOUD\nPartitionName=p Nodes=ALL"),
		Warning:    "needs Slurm 23.11",
		Partitions: map[string]string{"p": "n1-ib n2-ib"},
	},
	{Name: "a NodeSet named like a node", Files: with("NodeName=a State=CLOUD\nNodeSet=a Feature=x"), Warning: `4: the NodeSet "a" has the name of a node`},

	{Name: "BOM", Files: only("\xef\xbb\xbf# a comment\n" + head), Error: "1: the file starts with a UTF-8 byte order mark (BOM)"},
	{Name: "BOM in an include", Files: with("Include a.conf", "a.conf", "\xef\xbb\xbfKillWait=5\n"), Error: "a.conf:1: the file starts with a UTF-8 byte order mark"},
	{Name: "bare CR", Files: map[string]string{"slurm.conf": strings.ReplaceAll(head+Runtime, "\n", "\r")}, Error: "bare CR"},
	{Name: "empty file", Files: map[string]string{"slurm.conf": ""}, Error: "ClusterName is not set"},
	{Name: "no ClusterName", Files: only("SlurmctldHost=localhost\n"), Error: "ClusterName is not set"},
	{Name: "no controller", Files: only("ClusterName=lab\n"), Error: "SlurmctldHost is not set"},
	{Name: "no value", Files: with("Epilog="), Error: "3: Epilog= has no value"},
	{Name: "a line cut short", Files: with("KillWa"), Error: `3: "KillWa" is not Key=Value`},
	{Name: "two settings on a line", Files: with("KillWait=5 MinJobAge=9"), Error: "3: MinJobAge shares a line with KillWait"},
	{Name: "a hash inside quotes", Files: with(`NodeName=a Reason="bad disk #2" State=DOWN`), Error: `3: "disk" after Reason`},
	{Name: "single quotes", Files: with("NodeName=a Reason='bad disk' State=DOWN"), Error: "needs double quotes"},
	{Name: "a comment line ends a continuation", Files: with("KillWait=\\\n# five\n5"), Error: "3: KillWait= has no value"},
	{Name: "merge markers in an include", Files: with("Include a.conf", "a.conf", "\n=======\n"), Error: `a.conf:2: "=======" is not Key=Value`},
	{Name: "Include as a pair", Files: with("Include=a.conf", "a.conf", ""), Error: `3: Include takes no "="`},
	{Name: "an indented Include", Files: with(" Include a.conf", "a.conf", ""), Error: "3: Include must start in the first column"},
	{Name: "a placeholder for a number", Files: with("TreeWidth={WIDTH}"), Error: `3: TreeWidth: "{WIDTH}" is not a number`},
	{Name: "memory with a unit", Files: with("NodeName=a RealMemory=64G State=CLOUD"), Error: `3: RealMemory: "64G" is not a number`},
	{Name: "a placeholder for the controller", Files: only("ClusterName=lab\nSlurmctldHost=${HOST}\n"), Error: "2: the controller's address", Warning: "placeholder"},
	{Name: "an open parenthesis", Files: with("SlurmctldHost=b(addr"), Error: "3: SlurmctldHost: \"b(addr\" is neither"},
	{Name: "text after the parenthesis", Files: with("SlurmctldHost=b(addr)x"), Error: "3: SlurmctldHost: \"b(addr)x\" is neither"},
	{Name: "a controller twice", Files: with("SlurmctldHost=localhost(127.0.0.1)"), Error: "3: SlurmctldHost \"localhost\" is listed twice"},
	{Name: "BackupAddr alone", Files: only("ClusterName=lab\nControlMachine=localhost\nBackupAddr=b\n"), Error: "3: BackupAddr needs BackupController"},
	{Name: "a ControlMachine list alone", Files: only("ClusterName=lab\nControlMachine=localhost,b\n"), Error: "2: ControlMachine names several hosts"},
	{Name: "a falling port range", Files: with("SlurmctldPort=6817-6817"), Error: "3: SlurmctldPort"},
	{Name: "a node twice", Files: with("NodeName=n[1-3] State=CLOUD\nNodeName=n3 State=CLOUD"), Error: `4: the node "n3" is defined twice`},
	{Name: "a node named ALL", Files: with("NodeName=all State=CLOUD"), Error: "3: a node cannot be named ALL"},
	{Name: "a backwards range", Files: with("NodeName=n[3-1] State=CLOUD"), Error: "backwards"},
	{Name: "an address on DEFAULT", Files: with("NodeName=DEFAULT NodeAddr=a"), Error: "3: NodeAddr is not allowed"},
	{Name: "too few addresses", Files: with("NodeName=n[1-3] NodeAddr=127.0.0.[1-2] State=CLOUD"), Error: "3: NodeAddr lists 2 hosts for 3 nodes"},
	{Name: "a partition twice", Files: with("PartitionName=p\nPartitionName=p"), Error: `4: the partition "p" is also defined`},
	{Name: "an undefined NodeSet", Files: with("PartitionName=p Nodes=cpu-1"), Error: `3: the partition "p" uses "cpu-1"`},
	{Name: "node names keep their case", Files: with("NodeName=a State=CLOUD\nPartitionName=p Nodes=A"), Error: `4: the partition "p" uses "A"`},
	{Name: "ALL within a list", Files: with("NodeName=a State=CLOUD\nPartitionName=p Nodes=ALL,a"), Error: `uses "ALL"`},
	{Name: "a NodeSet may not use an earlier one", Files: with("NodeSet=inner Feature=x\nNodeSet=outer Nodes=inner\nPartitionName=p Nodes=outer"), Error: `4: the partition "p" uses "inner"`},
}
