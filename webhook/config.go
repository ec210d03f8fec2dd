package webhook

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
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
	defaultTemplate = "default"
	defaultMaxTries = 100
)

// configFile is the format that docs/configuration.md describes.
type configFile struct {
	Version          int                           `json:"version"`
	Namespaces       []string                      `json:"namespaces"`
	Image            string                        `json:"image"`
	ImagePullPolicy  corev1.PullPolicy             `json:"imagePullPolicy"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets"`
	Resources        corev1.ResourceRequirements   `json:"resources"`
	SidecarResources corev1.ResourceRequirements   `json:"sidecarResources"`
	Timeout          *intstr.IntOrString           `json:"timeout"`
	MasterAddr       string                        `json:"masterAddr"`
	MaxTries         int                           `json:"maxTries"`
	Roles            map[string]roleConfig         `json:"roles"`
	Templates        map[string]templateFile       `json:"templates"`
}

type roleConfig struct {
	NodeSelector         map[string]string   `json:"nodeSelector"`
	Tolerations          []corev1.Toleration `json:"tolerations"`
	TolerationNamespaces []string            `json:"tolerationNamespaces"`
}

type templateFile struct {
	Image      string   `json:"image"`
	Containers string   `json:"containers"`
	Namespaces []string `json:"namespaces"`
}

// Config is a checked configuration. It never changes, so goroutines can share it.
type Config struct {
	namespaces       namespaces
	image            string
	pullPolicy       corev1.PullPolicy
	pullSecrets      []corev1.LocalObjectReference
	resources        corev1.ResourceRequirements
	sidecarResources corev1.ResourceRequirements
	timeout          *time.Duration
	masterAddr       string
	maxTries         int
	roles            map[slurm.Role]roleConfig
	templates        map[string]namedTemplate
	catalog          *hardware.Catalog
}

type namedTemplate struct {
	*initcontainer.Template
	image      string
	namespaces namespaces
}

// namespaces limit a setting. None means all.
type namespaces []string

func (n namespaces) include(namespace string) bool {
	return len(n) == 0 || slices.Contains(n, namespace)
}

// ParseConfig reads a configuration, refusing unknown keys. Empty content gives the defaults.
func ParseConfig(content []byte) (*Config, error) {
	document, err := yamldoc.Single(content)
	if err != nil {
		return nil, err
	}
	file, err := yamldoc.DecodeStrict[configFile](document)
	if file.Version != 0 && file.Version != configVersion {
		return nil, fmt.Errorf("version: this release reads version %d, not %d", configVersion, file.Version)
	}
	if err != nil {
		return nil, err
	}
	c := &Config{
		namespaces:       file.Namespaces,
		image:            cmp.Or(strings.TrimSpace(file.Image), defaultImage),
		pullSecrets:      file.ImagePullSecrets,
		resources:        file.Resources,
		sidecarResources: file.SidecarResources,
		masterAddr:       strings.TrimSpace(file.MasterAddr),
		maxTries:         cmp.Or(file.MaxTries, defaultMaxTries),
		catalog:          hardware.Builtin(),
	}
	err = errors.Join(
		at("namespaces", checkNamespaces(c.namespaces)),
		at("image", annotations.CheckImage(c.image)),
		at("imagePullPolicy", parseOptionalWord(&c.pullPolicy, file.ImagePullPolicy, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)),
		at("imagePullSecrets", checkPullSecrets(c.pullSecrets)),
		at("resources", checkResources(c.resources)),
		at("sidecarResources", checkResources(c.sidecarResources)),
		at("timeout", c.setTimeout(file.Timeout)),
		c.checkTemplateValues(),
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
	c.timeout = &timeout
	return err
}

func (c *Config) checkTemplateValues() error {
	switch {
	case c.masterAddr != "" && !slurm.IsHost(c.masterAddr):
		return fmt.Errorf("masterAddr: %q is not a host name or an IP address", c.masterAddr)
	case c.maxTries < 0:
		return fmt.Errorf("maxTries: %d is below zero", c.maxTries)
	}
	return nil
}

func (c *Config) setRoles(roles map[string]roleConfig) error {
	c.roles = map[slurm.Role]roleConfig{}
	for _, name := range slices.Sorted(maps.Keys(roles)) {
		role, err := slurm.ParseRole(name)
		if err != nil {
			return at("roles", err)
		}
		if _, twice := c.roles[role]; twice {
			return fmt.Errorf("roles: %s is there twice, under two of its names", role)
		}
		c.roles[role] = roles[name]
		if err := errors.Join(
			at("roles."+name+".nodeSelector", checkSelector(roles[name].NodeSelector)),
			at("roles."+name+".tolerationNamespaces", checkNamespaces(roles[name].TolerationNamespaces)),
			at("roles."+name+".tolerations", normaliseTolerations(roles[name].Tolerations)),
		); err != nil {
			return err
		}
	}
	if worker := c.roles[slurm.Worker]; worker.NodeSelector == nil {
		worker.NodeSelector = map[string]string{string(labels.Detected): labels.True}
		c.roles[slurm.Worker] = worker
	}
	return nil
}

func (c *Config) setTemplates(files map[string]templateFile) error {
	c.templates = map[string]namedTemplate{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := c.addTemplate(strings.ToLower(name), files[name]); err != nil {
			return at("templates."+name, err)
		}
	}
	if _, replaced := c.templates[defaultTemplate]; replaced {
		return nil
	}
	return c.addTemplate(defaultTemplate, templateFile{})
}

func (c *Config) addTemplate(name string, file templateFile) error {
	if _, twice := c.templates[name]; twice || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return errors.New("a name is made of letters, digits, dashes and dots, and is unique in any letter case")
	}
	image := cmp.Or(strings.TrimSpace(file.Image), c.image)
	if err := annotations.CheckImage(image); err != nil && image != c.image {
		return at("image", err)
	}
	parsed, err := initcontainer.Parse(name, cmp.Or(file.Containers, initcontainer.Default))
	c.templates[name] = namedTemplate{parsed, image, file.Namespaces}
	return errors.Join(err, at("namespaces", checkNamespaces(file.Namespaces)))
}

// at says where in the file err is, if there is one.
func at(field string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}
