package config_test

import (
	"encoding/base64"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/pools/config"
	"github.com/slurmgate/slurmgate/test/expect"
)

func encoded(text string) string {
	return "cloudinit=" + base64.StdEncoding.EncodeToString([]byte(text)) + "\n"
}

// upstream has every key of the autoscaler's own provider, and none of slurmgate's.
var upstream = `; two pools
[Global]
project-id = 7
cluster-name = lab
api-server-endpoint = 192.0.2.1:6443
region = north
plan = small
os = debian
` + encoded("#!/bin/sh\r\njoin {{.BootstrapTokenID}}.{{.BootstrapTokenSecret}} {{.APIServerEndpoint}} {{.NodeGroup}}") + `
[nodegroupdef "big"]
project-id=8
api-server-endpoint=ignored.invalid:1
Region="south" # warm
plan=large
hostname-pattern={{.ClusterName}}-{{.NodeGroup}}-{{.RandString8}}
ssh-key-ids=1
ssh-key-ids=2
os-partition-size=50
` + encoded("{{.APIServerEndpoint}}")

func source(t *testing.T, path string, changes ...string) config.Source {
	environment := map[string]string{"CHERRY_AUTH_TOKEN": "key\n", "BOOTSTRAP_TOKEN_ID": "abc123", "BOOTSTRAP_TOKEN_SECRET": "0123456789abcdef"}
	for _, change := range changes {
		name, value, _ := strings.Cut(change, "=")
		environment[name] = value
	}
	sizes, err := config.ParseSizes([]string{"0:4:big", " 1 : 2 : Other_pool "})
	expect.NoError(t, err)
	return config.Source{Path: path, Sizes: sizes, Catalog: hardware.Builtin(), Getenv: func(name string) string { return environment[name] }}
}

func load(t *testing.T, text string, environment ...string) (*config.Config, error) {
	t.Chdir(t.TempDir()) // The directory's name holds the test's, which must not show up in an error.
	expect.WriteFile(t, "pools.ini", text)
	return config.Load(source(t, "pools.ini", environment...))
}

func TestTheUpstreamProvidersFileWorksUnchanged(t *testing.T) {
	for _, text := range []string{
		upstream, strings.TrimSpace(upstream), "\ufeff" + strings.ReplaceAll(upstream, "\n", "\r\n"),
		"[global]\nproject-id=9\n" + strings.Replace(upstream, "[Global]", `[nodegroupdef "default"]`, 1),
	} {
		c, err := load(t, text)
		expect.NoError(t, err)
		got := fmt.Sprintln(c.Project, c.Token)
		for _, p := range c.Pools {
			got += fmt.Sprintf("%v %s %s %s %q %v %d %s %q\n", p.Size, p.Cluster, p.Region, p.Plan, p.Image, p.SSHKeys, p.PartitionGB, p.Hostname("abcdefgh"), p.UserData)
		}
		expect.Equal(t, "the pools", got, `7 key
{big 0 4} lab south large "" [1 2] 50 lab-big-abcdefgh "192.0.2.1:6443"
{Other_pool 1 2} lab north small "debian" [] 0 k8s-lab-other-pool-abcdefgh "#!/bin/sh\njoin abc123.0123456789abcdef 192.0.2.1:6443 Other_pool"
`)
		expect.Contains(t, strings.Join(c.Warnings, "\n"), "Other_pool has no section", "big: its cloud-init does not register the startup taint", "use {{.NodeLabels}}")
	}
}

func TestEveryErrorIsFoundAtTheStart(t *testing.T) {
	const secret = "a-secret-that-was-typed-into-the-cloud-init"
	for line, want := range map[string]string{
		"gpus=a100":                             `no such setting: section "nodegroupdef", subsection "big", variable "gpus"`,
		"gpu: a100":                             "line 21: ",
		"[pool]":                                `section "pool"`,
		"region=":                               "the pool big: region: it is missing",
		"[global]\ncluster-name=":               "with --cluster-name",
		"ssh-key-ids=ssh-rsa":                   `ssh-key-ids: "ssh-rsa" is not a whole number`,
		"os-partition-size=-1":                  "os-partition-size: ",
		"gpu=rtx-5060-ti\ngpu-memory=16":        "the pool big: gpu-memory: no node would get",
		"spot=maybe":                            "neither true nor false",
		"cpu=many":                              "cpu: ",
		"memory=256":                            "write it like 250Gi",
		"gpu=a1000x\nstorage=tape":              "the pool big: storage: ",
		"labels=node-role.kubernetes.io/worker": "a kubelet may not give itself",
		"labels=a=$(reboot)":                    "labels: ",
		"hostname-pattern={{.Name}}":            "can't evaluate field Name",
		"hostname-pattern={{.NodeGroup":         "unclosed action",
		"hostname-pattern={{.NodeGroup}}":       "the same name",
		"hostname-pattern=a_{{.RandString8}}":   "cannot be a node's name",
		"cloudinit=echo " + secret:              "it is not base64",
		"cloudinit-file=absent":                 "keep one of them",
		"cloudinit=\ncloudinit-file=absent":     "no such file",
		encoded("{{.Token}}"):                   "can't evaluate field Token",
		encoded(`{{if "` + secret + `}}`):       "cloudinit:1",
		encoded("{{" + strings.ReplaceAll(secret, "-", "") + "}}"): `function "..." not defined`,
		secret + "=":             "no such setting",
		"[global]\nproject-id=x": `project-id: "x" is not the number of a project`,
		"[global]\napi-server-endpoint=\"a; reboot\"": "not host:port",
		`[nodegroupdef "other_pool"]`:                 "spell them alike",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := load(t, upstream+line)
			expect.ErrorContains(t, err, "pools.ini: ", want)
			expect.Equal(t, err.Error()+" quotes the secret", strings.Contains(err.Error(), "typed"), false)
		})
	}
	for variable, want := range map[string]string{"CHERRY_AUTH_TOKEN=": "CHERRY_AUTH_TOKEN", "BOOTSTRAP_TOKEN_ID=": "BOOTSTRAP_TOKEN_ID, which must be 6", "BOOTSTRAP_TOKEN_SECRET=typed;6789abcdef": "must be 16"} {
		_, err := load(t, upstream, variable)
		expect.ErrorContains(t, err, want)
		expect.Equal(t, err.Error()+" quotes the secret", strings.Contains(err.Error(), "typed"), false)
	}
}

func TestAGuessedSizeIsAWarning(t *testing.T) {
	c, err := load(t, upstream+"gpu=h100")
	expect.NoError(t, err)
	expect.Contains(t, strings.Join(c.Warnings, "\n"), "the pool big: gpu-memory: the h100 comes with 64")
}

func TestFilesThatPowerShellSavedAreRead(t *testing.T) {
	utf16 := func(text string) string {
		saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		expect.NoError(t, err)
		return saved
	}
	script, file := utf16("#!/bin/sh\njoin {{.NodeGroup}}\n"), t.TempDir()+"/init.sh"
	expect.WriteFile(t, file, script)
	for name, lines := range map[string]string{"in base64": encoded(script), "in a file": "cloudinit=\ncloudinit-file=" + file} {
		t.Run(name, func(t *testing.T) {
			c, err := load(t, utf16(upstream+lines))
			expect.NoError(t, err)
			expect.Equal(t, "the user data", c.Pools[0].UserData, "#!/bin/sh\njoin big\n")
		})
	}
}

func TestBadSizes(t *testing.T) {
	for values, want := range map[string]string{"": "at least one", "1:gpu": "MIN:MAX:NAME", "-1:2:a": "MIN:MAX:NAME", "0:2:": "MIN:MAX:NAME", "3:2:a": "above the maximum", "0:1:a:b": "a name is", "0:1:a 0:2:a": "twice"} {
		t.Run(values, func(t *testing.T) {
			_, err := config.ParseSizes(strings.Fields(values))
			expect.ErrorContains(t, err, want)
		})
	}
}

func TestTheExampleLoadsWithoutAWarning(t *testing.T) {
	s := source(t, "../../../manifests/examples/pools/cloud-config")
	s.Sizes = []config.Size{{Name: "a100", Max: 4}}
	c, err := config.Load(s)
	expect.NoError(t, err)
	expect.Equal(t, "warnings", fmt.Sprint(c.Warnings), "[]")
	check := exec.CommandContext(t.Context(), "bash", "-n")
	check.Stdin = strings.NewReader(c.Pools[0].UserData)
	expect.NoError(t, check.Run())
}
