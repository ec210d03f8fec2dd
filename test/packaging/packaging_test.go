// Package packaging tests the chart, the archive and go install, without a cluster.
package packaging

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/controller/nodefeatures"
	"github.com/slurmgate/slurmgate/internal/yamldoc"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/program"
	"github.com/slurmgate/slurmgate/webhook"
)

const checkout = "../.."

// try runs a command in a directory, and returns its standard output, or its standard error with an error.
func try(t *testing.T, dir string, args ...string) (string, error) {
	program.DependOnCheckout(t)
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	var stdout, stderr strings.Builder
	command.Dir, command.Stdout, command.Stderr = dir, &stdout, &stderr
	if err := command.Run(); err != nil {
		return stderr.String(), err
	}
	return strings.TrimSpace(stdout.String()), nil
}

func run(t *testing.T, dir string, args ...string) string {
	t.Helper()
	output, err := try(t, dir, args...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", args, err, output)
	}
	return output
}

func render(t *testing.T, values string) (string, error) {
	file := t.TempDir() + "/values.yaml"
	expect.WriteFile(t, file, values)
	return try(t, checkout, run(t, checkout, "scripts/tool", "helm"), "template", "manifests/chart", "--namespace=own", "--values="+file)
}

func TestTheKustomizeBaseIsCurrent(t *testing.T) {
	fresh := t.TempDir()
	run(t, checkout, "scripts/manifests", fresh)
	generated, err := fs.Glob(os.DirFS(fresh), "certs/*.yaml")
	expect.NoError(t, err)
	more, err := fs.Glob(os.DirFS(fresh), "manifests/base/*.yaml")
	expect.NoError(t, err)
	for _, file := range append(generated, more...) {
		if expect.ReadFile(t, filepath.Join(checkout, file)) != expect.ReadFile(t, filepath.Join(fresh, file)) {
			t.Errorf("%s differs from the chart; run make manifests", file)
		}
		expect.Contains(t, expect.ReadFile(t, filepath.Join(checkout, filepath.Dir(file), "kustomization.yaml")), "- "+filepath.Base(file))
	}
	committed := strings.Fields(run(t, checkout, "grep", "-rl", "^# Generated", "certs", "manifests/base"))
	expect.Equal(t, "generated files", len(committed), len(generated)+len(more))
}

func TestTheSchemaRefusesMistakes(t *testing.T) {
	for values, want := range map[string]string{
		"webhook: {replica: 3}":                 "replica",
		"namespaces: [Lab]":                     "/namespaces/0",
		"image: {tag: 1.10}":                    "/image/tag",
		"source: {locality: moon}":              "/source/locality",
		"config: {timeOut: 5m}":                 "timeOut",
		"pools: {enabled: true}":                "/pools/nodes",
		"clusterSource: {clusters: [{url: a}]}": "url",
	} {
		t.Run(want, func(t *testing.T) {
			output, err := render(t, values)
			expect.ErrorContains(t, err, "exit status")
			expect.Contains(t, output, "schema", want)
		})
	}
}

func TestValuesReachTheProgramsAsText(t *testing.T) {
	output, err := render(t, `
image: {registry: registry.example.com/team/, tag: 20261225, pullPolicy: Always, pullSecrets: ["007"]}
namespaces: [lab, "123"]
gpus: "r100 288 rubin - 10de:7ffe\r\n"
skippy: true
config:
  templates:
    default:
      containers: |
        - {name: init-slurm, image: {{ .InitContainerImage }}, args: {{ .GateArgs }}}
source: {hook: true}
topologyLabels: [example.com/row, rack]
pools: {enabled: true, nodes: ["0:4:a100"], clusterName: "a: b"}
clusterSource: {clusters: [{slurmConf: "a: b"}], storageNamespaces: [minio], storageSelector: "app in (a, b), x: y"}
metrics: {serviceMonitor: true, alerts: true, labels: {release: prometheus}}`)
	expect.NoError(t, err)
	expect.Equal(t, "the default namespace is named", strings.Contains(output, "slurmgate-system"), false)
	expect.Contains(t, output, `"--storage-selector=app in (a, b), x: y"`, "--relay-namespaces=lab,123", "--topology-labels=example.com/row,rack", "args: [install-hook]", "kind: ServiceMonitor", `"--cluster-name=a: b"`, "slurmgate-pools-metrics", "{{ $labels.pod }}")

	documents, err := yamldoc.Split([]byte(output))
	expect.NoError(t, err)
	dir := t.TempDir()
	for _, document := range documents {
		object, err := yamldoc.Decode[corev1.ConfigMap](document.JSON)
		expect.NoError(t, err)
		for name, content := range object.Data {
			expect.WriteFile(t, filepath.Join(dir, object.Name, name), content)
		}
	}
	config, err := webhook.LoadConfig(dir + "/slurmgate-config/config.yaml")
	expect.NoError(t, err)
	result, err := webhook.Inject([]byte(`{"metadata":{"namespace":"123","annotations":{"slurm.role":"accounting","slurm.gpu":"r100"}},"spec":{"containers":[{}]}}`), config)
	expect.NoError(t, err)
	patch := ""
	for _, operation := range result.Patch {
		patch += operation.Json()
	}
	expect.Contains(t, patch, `"registry.example.com/team/slurmgate-gate:20261225"`, `"Always"`, `{"name":"007"}`, `"r100"`)
	clusters, err := nodefeatures.ReadClusters(dir + "/slurmgate-clusters/clusters.yaml")
	expect.NoError(t, err)
	expect.Equal(t, "the cluster", clusters[0].SlurmConf, "a: b")
}

var programs = []string{"slurmgate", "slurmgate-gate", "slurmgate-source"}

// worksAnywhere tries the programs in a directory outside the checkout.
func worksAnywhere(t *testing.T, dir string, version *regexp.Regexp) {
	t.Helper()
	for _, name := range programs {
		if got := run(t, dir, "./"+name, "--version"); !version.MatchString(got) {
			t.Errorf("%s says %q, want %s", name, got, version)
		}
	}
	expect.WriteFile(t, dir+"/pod.yaml", "{apiVersion: v1, kind: Pod, metadata: {annotations: {slurm.role: accounting, slurm.gpu: Tesla V100}}, spec: {containers: [{}]}}")
	expect.Contains(t, run(t, dir, "./slurmgate", "inject", "-f", "pod.yaml"), "init-slurm", "v100")
	expect.Contains(t, run(t, dir, "./slurmgate-source"), "slurmgate.io/detected=true")
}

func TestGoInstall(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("GOBIN", dir)
	t.Setenv("CGO_ENABLED", "0") // make test-race turns cgo on, which would compile every dependency again.
	// Go takes the version from Git: a tag, or else one that it makes of the commit.
	version, flags := `\(devel\)`, "-buildvcs=false"
	if info, err := os.Stat(checkout + "/.git"); err == nil && info.IsDir() {
		version, flags = run(t, checkout, "git", "rev-parse", "--short=12", "HEAD"), "-buildvcs=true"
		if tag, err := try(t, checkout, "git", "describe", "--tags", "--exact-match"); err == nil {
			version += "|" + regexp.QuoteMeta(tag)
		}
	}
	run(t, checkout, "go", "install", flags, "./cmd/...")
	worksAnywhere(t, dir, regexp.MustCompile(version))
}

func TestTheArchive(t *testing.T) {
	dir := t.TempDir()
	archive := run(t, checkout, "make", "--silent", "--no-print-directory", "dist", "VERSION=v9.8.7", "DIST="+dir)
	run(t, dir, "tar", "-xzf", archive, "--strip-components=1")
	worksAnywhere(t, dir, regexp.MustCompile(` v9\.8\.7$`))
	expect.Contains(t, run(t, dir, "./kubectl-slurmgate", "--help"), "kubectl slurmgate [command]")
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	expect.Contains(t, run(t, dir, "./kubectl_complete-slurmgate", "nodes", "-o", ""), "wide")
	run(t, dir, run(t, checkout, "scripts/tool", "helm"), "lint", "--strict", "chart")
}
