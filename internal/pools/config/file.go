package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/gcfg.v1"

	"github.com/slurmgate/slurmgate/internal/text"
)

// file is the format of Cluster Autoscaler's own Cherry provider, read with the same library. Every
// value is text here, so that a bad one gets a message of ours.
type file struct {
	Global   section             `gcfg:"global"`
	Sections map[string]*section `gcfg:"nodegroupdef"`
}

type section struct {
	ClusterName       string   `gcfg:"cluster-name"`
	ProjectID         string   `gcfg:"project-id"`
	APIServerEndpoint string   `gcfg:"api-server-endpoint"`
	Region            string   `gcfg:"region"`
	Plan              string   `gcfg:"plan"`
	OS                string   `gcfg:"os"`
	CloudInit         string   `gcfg:"cloudinit"`
	HostnamePattern   string   `gcfg:"hostname-pattern"`
	SSHKeyIDs         []string `gcfg:"ssh-key-ids"`
	OSPartitionSize   string   `gcfg:"os-partition-size"`

	// The rest are slurmgate's.
	CloudInitFile string   `gcfg:"cloudinit-file"`
	Spot          string   `gcfg:"spot"`
	CPU           string   `gcfg:"cpu"`
	Memory        string   `gcfg:"memory"`
	GPU           string   `gcfg:"gpu"`
	GPUCount      string   `gcfg:"gpu-count"`
	GPUMemory     string   `gcfg:"gpu-memory"`
	CUDA          string   `gcfg:"cuda"`
	Storage       []string `gcfg:"storage"`
	Network       []string `gcfg:"network"`
	Locality      string   `gcfg:"locality"`
	Partition     []string `gcfg:"partition"`
	Labels        []string `gcfg:"labels"`
	Taints        []string `gcfg:"taints"`
}

const defaultSection = "default"

// quoted finds what gcfg quotes of a line, which may be a piece of the cloud-init.
var quoted = regexp.MustCompile(`"[^"]{30,}"`)

// decode returns the sections by name. [global] is the default one, unless there is a section of that name.
func decode(content []byte) (map[string]*section, error) {
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text.Decode(content))
	f := file{Sections: map[string]*section{}}
	if err := gcfg.ReadStringInto(&f, lines+"\n"); err != nil {
		return nil, errors.New(reword(err, lines))
	}
	if f.Sections[defaultSection] == nil {
		f.Sections[defaultSection] = &f.Global
	}
	return f.Sections, nil
}

var position = regexp.MustCompile(`^(\d+):\d+: `)

func reword(err error, content string) string {
	var problems []string
	for line := range strings.Lines(quoted.ReplaceAllString(err.Error(), `"..."`)) {
		line = position.ReplaceAllString(strings.TrimSpace(line), "line $1: ")
		if line = strings.Replace(line, "can't store data at", "there is no such setting:", 1); !strings.HasPrefix(line, "warning") && !slices.Contains(problems, line) {
			problems = append(problems, line)
		}
	}
	message := strings.Join(problems, "; ")
	if strings.Contains(content, "\u00a0") {
		message += " (the file has a no-break space; use a plain one)"
	}
	return fmt.Sprintf("%.600s", message)
}
