// Package config reads, checks and reloads the webhook's configuration.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/yamldoc"
	"github.com/slurmgate/slurmgate/webhook/internal/initcontainer"
)

const (
	configVersion   = 1
	defaultImage    = "localhost/slurmgate-gate:dev"
	defaultMaxTries = 100
)

// DefaultTemplate is the template of a Pod that names none.
const DefaultTemplate = "default"

// configFile is the format that docs/configuration.md describes.
type configFile struct {
	Version          int                           `json:"version"`
	Namespaces       Namespaces                    `json:"namespaces"`
	Image            string                        `json:"image"`
	ImagePullPolicy  corev1.PullPolicy             `json:"imagePullPolicy"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets"`
	Resources        corev1.ResourceRequirements   `json:"resources"`
	SidecarResources corev1.ResourceRequirements   `json:"sidecarResources"`
	Timeout          *intstr.IntOrString           `json:"timeout"`
	MasterAddr       string                        `json:"masterAddr"`
	MaxTries         int                           `json:"maxTries"`
	Roles            map[string]Role               `json:"roles"`
	Templates        map[string]templateFile       `json:"templates"`
	WorkerController workerControllerFile          `json:"workerController"`
}

// Role is what the admin adds to the Pods of one role.
type Role struct {
	NodeSelector         map[string]string   `json:"nodeSelector"`
	Tolerations          []corev1.Toleration `json:"tolerations"`
	TolerationNamespaces Namespaces          `json:"tolerationNamespaces"`
}

type workerControllerFile struct {
	Image     string                      `json:"image"`
	Resources corev1.ResourceRequirements `json:"resources"`
}

type templateFile struct {
	Image      string     `json:"image"`
	Containers string     `json:"containers"`
	Namespaces Namespaces `json:"namespaces"`
}

// Config is a checked configuration. It never changes, so goroutines can share it.
type Config struct {
	Namespaces       Namespaces
	Image            string
	PullPolicy       corev1.PullPolicy
	PullSecrets      []corev1.LocalObjectReference
	Resources        corev1.ResourceRequirements
	SidecarResources corev1.ResourceRequirements
	Timeout          *time.Duration
	MasterAddr       string
	MaxTries         int
	Roles            map[slurm.Role]Role
	Templates        map[string]Template
	Catalog          *hardware.Catalog
	// WorkersImage holds the worker controller's program. It is empty if it is neither set nor follows from Image.
	WorkersImage     string
	WorkersResources corev1.ResourceRequirements
	// DefaultWorkerSelector is set if the admin has not chosen the Nodes for workers.
	DefaultWorkerSelector bool
}

// Template is a template of init containers, with its settings.
type Template struct {
	*initcontainer.Template
	Image      string
	Namespaces Namespaces
}

// Namespaces limit a setting. None means all.
type Namespaces []string

// Include reports whether the setting holds in a namespace.
func (n Namespaces) Include(namespace string) bool {
	return len(n) == 0 || slices.Contains(n, namespace)
}

// Parse reads a configuration, refusing unknown keys. Empty content gives the defaults.
func Parse(content []byte) (*Config, error) {
	file, err := yamldoc.DecodeSingle[configFile](content)
	if file.Version != 0 && file.Version != configVersion {
		return nil, fmt.Errorf("version: this release reads version %d, not %d", configVersion, file.Version)
	}
	if err != nil {
		return nil, err
	}
	c := &Config{
		Namespaces:       file.Namespaces,
		Image:            cmp.Or(strings.TrimSpace(file.Image), defaultImage),
		PullSecrets:      file.ImagePullSecrets,
		Resources:        file.Resources,
		SidecarResources: file.SidecarResources,
		MasterAddr:       strings.TrimSpace(file.MasterAddr),
		MaxTries:         cmp.Or(file.MaxTries, defaultMaxTries),
		Catalog:          hardware.Builtin(),
	}
	err = errors.Join(
		at("namespaces", checkNamespaces(c.Namespaces)),
		at("image", annotations.CheckImage(c.Image)),
		at("imagePullPolicy", parseOptionalWord(&c.PullPolicy, file.ImagePullPolicy, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)),
		at("imagePullSecrets", checkPullSecrets(c.PullSecrets)),
		at("resources", checkResources(c.Resources)),
		at("sidecarResources", checkResources(c.SidecarResources)),
		at("timeout", c.setTimeout(file.Timeout)),
		c.checkTemplateValues(),
		c.setWorkerController(file.WorkerController),
		c.setRoles(file.Roles),
		c.setTemplates(file.Templates),
	)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Config) setTimeout(value *intstr.IntOrString) error {
	if value == nil || value.String() == "" {
		return nil
	}
	timeout, err := slurm.ParseTimeout(value.String())
	c.Timeout = &timeout
	return err
}

func (c *Config) checkTemplateValues() error {
	switch {
	case c.MasterAddr != "" && !slurm.IsHost(c.MasterAddr):
		return fmt.Errorf("masterAddr: %q is not a host name or an IP address", c.MasterAddr)
	case c.MaxTries < 0:
		return fmt.Errorf("maxTries: %d is below zero", c.MaxTries)
	}
	return nil
}

func (c *Config) setWorkerController(file workerControllerFile) error {
	c.WorkersImage, c.WorkersResources = strings.TrimSpace(file.Image), file.Resources
	err := at("workerController.resources", checkResources(file.Resources))
	if c.WorkersImage != "" {
		return errors.Join(err, at("workerController.image", annotations.CheckImage(c.WorkersImage)))
	}
	// make images pushes both to one registry, with one tag. A digest is the gate's alone.
	if match := gateImage.FindStringSubmatch(c.Image); match != nil {
		c.WorkersImage = match[1] + match[2]
	}
	return err
}

var gateImage = regexp.MustCompile(`^((?:.*/)?slurmgate)-gate(:[^/@]+)?$`)

func (c *Config) setRoles(roles map[string]Role) error {
	c.Roles = map[slurm.Role]Role{}
	for _, name := range slices.Sorted(maps.Keys(roles)) {
		role, err := slurm.ParseRole(name)
		if err != nil {
			return at("roles", err)
		}
		if _, twice := c.Roles[role]; twice {
			return fmt.Errorf("roles: %s is there twice, under two of its names", role)
		}
		c.Roles[role] = roles[name]
		if err := errors.Join(
			at("roles."+name+".nodeSelector", checkSelector(roles[name].NodeSelector)),
			at("roles."+name+".tolerationNamespaces", checkNamespaces(roles[name].TolerationNamespaces)),
			at("roles."+name+".tolerations", normalizeTolerations(roles[name].Tolerations)),
		); err != nil {
			return err
		}
	}
	if worker := c.Roles[slurm.Worker]; worker.NodeSelector == nil {
		worker.NodeSelector = map[string]string{string(labels.Detected): labels.True}
		c.Roles[slurm.Worker], c.DefaultWorkerSelector = worker, true
	}
	return nil
}

func (c *Config) setTemplates(files map[string]templateFile) error {
	c.Templates = map[string]Template{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := c.addTemplate(strings.ToLower(name), files[name]); err != nil {
			return at("templates."+name, err)
		}
	}
	if _, replaced := c.Templates[DefaultTemplate]; replaced {
		return nil
	}
	return c.addTemplate(DefaultTemplate, templateFile{})
}

func (c *Config) addTemplate(name string, file templateFile) error {
	if _, twice := c.Templates[name]; twice || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return errors.New("a name is made of letters, digits, dashes and dots, and is unique in any letter case")
	}
	image := cmp.Or(strings.TrimSpace(file.Image), c.Image)
	if err := annotations.CheckImage(image); err != nil && image != c.Image {
		return at("image", err)
	}
	parsed, err := initcontainer.Parse(name, cmp.Or(file.Containers, initcontainer.Default))
	c.Templates[name] = Template{parsed, image, file.Namespaces}
	return errors.Join(err, at("namespaces", checkNamespaces(file.Namespaces)))
}

// at says where in the file err is, if there is one.
func at(field string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}
