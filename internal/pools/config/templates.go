package config

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"

	corev1 "k8s.io/api/core/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/pools/machine"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/text"
)

const (
	tokenIDVariable     = "BOOTSTRAP_TOKEN_ID"
	tokenSecretVariable = "BOOTSTRAP_TOKEN_SECRET"
)

// hostnameData and cloudInitData are what the templates see. Their names are a promise to users.
type hostnameData struct{ ClusterName, NodeGroup, RandString8 string }

type cloudInitData struct {
	NodeGroup string
	// NodeLabels and Taints are the values of the kubelet's --node-labels and --register-with-taints.
	NodeLabels, Taints string

	loader *loader
}

// These three are methods so that only a template which uses one needs it. All go into a shell's commands, so their form is checked.

func (d cloudInitData) BootstrapTokenID() (string, error) { return d.token(tokenIDVariable, 6) }

func (d cloudInitData) BootstrapTokenSecret() (string, error) {
	return d.token(tokenSecretVariable, 16)
}

func (d cloudInitData) APIServerEndpoint() (string, error) {
	endpoint := d.loader.fallback.APIServerEndpoint
	if parsed, err := slurm.ParseEndpoints(strings.TrimSuffix(strings.TrimPrefix(endpoint, "https://"), "/")); err != nil || len(parsed) != 1 {
		return "", unusable{fmt.Errorf("it uses .APIServerEndpoint, but the default section's api-server-endpoint is %.80q, not host:port", endpoint)}
	}
	return endpoint, nil
}

func (d cloudInitData) token(variable string, length int) (string, error) {
	value := d.loader.env(variable)
	if len(value) != length || strings.Trim(value, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		return "", unusable{fmt.Errorf("it uses the variable %s, which must be %d lower-case letters and digits", variable, length)}
	}
	return value, nil
}

// unusable is the error of a value that a template asked for.
type unusable struct{ error }

func render[T any](t *template.Template, data T) (string, error) {
	var out strings.Builder
	err := t.Execute(&out, data)
	if cause, ok := errors.AsType[unusable](err); ok {
		err = cause
	}
	return out.String(), err
}

// cloudInitOf returns the template's text; empty if the section has none.
func (l *loader) cloudInitOf(s *section) (string, error) {
	switch path := s.CloudInitFile; {
	case path != "" && s.CloudInit != "":
		return "", errors.New("there is a cloudinit-file too; keep one of them")
	case path != "":
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(l.Path), path)
		}
		content, err := os.ReadFile(path) //nolint:gosec // The admin names the file.
		return text.Decode(content), err
	}
	content, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(s.CloudInit), ""), "="))
	if err != nil {
		return "", errors.New("it is not base64; encode the file with base64 -w0, or name it in cloudinit-file")
	}
	return text.Decode(content), nil
}

// inQuotes finds what package template quotes of a text, which may be a secret that was typed into it.
var inQuotes = regexp.MustCompile(`"[^"]{12,}"`)

func (l *loader) renderUserData(p *Pool, s *section) error {
	cloudInit, err := l.cloudInitOf(s)
	if err != nil {
		return err
	}
	// A shell does not accept CRLF, and a server that cannot boot is paid for all the same.
	parsed, err := template.New("cloudinit").Parse(strings.ReplaceAll(cloudInit, "\r\n", "\n"))
	if err != nil {
		return errors.New(inQuotes.ReplaceAllString(err.Error(), `"..."`))
	}
	taints := append([]corev1.Taint{{Key: StartupTaint, Effect: corev1.TaintEffectNoSchedule}}, p.Taints...)
	data := cloudInitData{p.Name, k8slabels.Set(p.Labels).String(), machine.JoinTaints(taints), l}
	if p.UserData, err = render(parsed, data); err != nil {
		return err
	}
	if !strings.Contains(p.UserData, StartupTaint) {
		l.warn("the pool %s: its cloud-init does not register the startup taint, so the autoscaler may order again while a node waits for its labels; use {{.Taints}}", p.Name)
	}
	if !strings.Contains(p.UserData, PoolLabel+"="+p.Labels[PoolLabel]) {
		l.warn("the pool %s: its cloud-init does not give a node the labels %s; use {{.NodeLabels}}", p.Name, data.NodeLabels)
	}
	return nil
}

func (p *Pool) setHostname(pattern string) (err error) {
	if pattern == "" {
		return nil
	}
	if p.hostname, err = template.New("hostname").Parse(pattern); err != nil {
		return err
	}
	one, err := render(p.hostname, hostnameData{p.Cluster, p.Name, "aaaaaaaa"})
	switch {
	case err != nil:
		return err
	case len(validation.IsDNS1123Subdomain(strings.ToLower(one))) > 0:
		return fmt.Errorf("it gives %.80q, which cannot be a node's name", one)
	case p.Max > 1 && one == p.Hostname("bbbbbbbb"):
		return errors.New("it gives every server the same name; put {{.RandString8}} into it")
	}
	return nil
}

// Hostname returns a server's, for eight random letters.
func (p *Pool) Hostname(random string) string {
	if p.hostname == nil {
		const room = validation.DNS1123LabelMaxLength - len("-aaaaaaaa")
		stem := strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(labels.Value("k8s-" + p.Cluster + "-" + p.Name)))
		return stem[:min(len(stem), room)] + "-" + random
	}
	name, _ := render(p.hostname, hostnameData{p.Cluster, p.Name, random}) // It was tried at the start.
	return name
}
