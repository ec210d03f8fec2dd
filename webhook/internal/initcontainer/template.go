// Package initcontainer renders the templates of the injected containers.
package initcontainer

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"text/template"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/lru"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/yamldoc"
)

// Default is the text of the built-in template.
const Default = `- name: init-slurm
  image: {{ .InitContainerImage }}
  command: [/slurmgate-gate]
  args: {{ .GateArgs }}
`

// Template makes a list of containers.
type Template struct {
	parsed *template.Template
	// recent maps Values.key to Rendered. A workload's Pods all have the same values.
	recent *lru.Cache
}

// These two bound what Pods can make a Template remember.
const (
	recentCount = 256
	longestKey  = 4 << 10
)

// Parse reads a template and tries it for every role, so that a broken one is
// found when it is loaded and not when a Pod needs it.
func Parse(name, text string) (*Template, error) {
	parsed, err := template.New(name).Parse(text)
	if err != nil {
		return nil, err
	}
	for _, defined := range parsed.Templates() {
		countSteps(defined.Root)
	}
	t := &Template{parsed, lru.New(recentCount)}
	for _, role := range slurm.Roles {
		for _, configFile := range []string{"/etc/slurm/slurm.conf", ""} {
			for _, master := range []string{"controller", ""} {
				_, err := t.render(Values{role, "gate", 1, master, configFile, []string{"wait"}})
				if err != nil && !errors.Is(err, errNoMaster) {
					return nil, fmt.Errorf("for the role %s: %w", role, err)
				}
			}
		}
	}
	return t, nil
}

// Rendered is the result of a template.
type Rendered struct {
	Containers []corev1.Container
	// RunsGate tells whether the template used the gate's arguments.
	RunsGate bool
}

// Render returns containers that the caller may change.
func (t *Template) Render(values Values) (Rendered, error) {
	key := values.key()
	remembered, _ := t.recent.Get(key)
	rendered, ok := remembered.(Rendered)
	if !ok {
		var err error
		if rendered, err = t.render(values); err != nil {
			return Rendered{}, err
		}
		if len(key) <= longestKey {
			t.recent.Add(key, rendered)
		}
	}
	copies := make([]corev1.Container, len(rendered.Containers))
	for i := range copies {
		rendered.Containers[i].DeepCopyInto(&copies[i])
	}
	return Rendered{copies, rendered.RunsGate}, nil
}

func (t *Template) render(values Values) (Rendered, error) {
	d := &data{
		Role:               string(values.Role),
		InitContainerImage: text(values.Image),
		MaxTries:           values.MaxTries,
		ConfigFile:         text(values.ConfigFile),
		HasMasterAddr:      values.Master != "",
		values:             values,
	}
	if values.ConfigFile != "" {
		d.ConfigDir = text(path.Dir(values.ConfigFile))
	}
	var output limitedOutput
	if err := t.parsed.Execute(&output, d); errors.Is(err, errNoMaster) {
		return Rendered{}, errNoMaster
	} else if err != nil {
		return Rendered{}, err
	}
	document, err := yamldoc.Single(output.Bytes())
	if err != nil {
		return Rendered{}, err
	}
	containers, err := yamldoc.DecodeStrict[[]corev1.Container](restore(document))
	if err != nil {
		return Rendered{}, err
	}
	return Rendered{containers, d.runsGate}, check(containers)
}

var reservedNames = []string{api.CommandsName, api.MungeName, api.SackdName, api.WorkersName, api.CopyWorkersName}

func check(containers []corev1.Container) error {
	var names []string
	for _, c := range containers {
		switch {
		case len(validation.IsDNS1123Label(c.Name)) > 0:
			return fmt.Errorf("%q cannot be a container's name", c.Name)
		case slices.Contains(reservedNames, c.Name) || slices.Contains(names, c.Name):
			return fmt.Errorf("the container name %s is taken", c.Name)
		case c.Image == "":
			return fmt.Errorf("the container %s has no image", c.Name)
		}
		names = append(names, c.Name)
	}
	if !slices.Contains(names, api.GateName) {
		return errors.New("no container is named " + api.GateName)
	}
	return nil
}
