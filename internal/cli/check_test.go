package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

const goodConf = "ClusterName=lab\nSlurmctldHost=a\nPartitionName=all Nodes=ALL\n"

func TestCheckJudgesForOneRelease(t *testing.T) {
	const text = goodConf + "# kind: newer\nAuthType=auth/slurm\nNodeName=a\n"
	_, errs := run(t, 0, "check -", text)
	expect.Equal(t, "findings for any release", errs, "")
	run(t, 0, "check - --slurm-version 24.11.5", text)
	_, errs = run(t, 1, "check - --slurm-version 22.05", text)
	expect.Contains(t, errs, `error: -:5: AuthType: "auth/slurm" is only in Slurm 23.11 and later`)
	_, errs = run(t, 2, "check - --slurm-version new", text)
	expect.Contains(t, errs, `--slurm-version: "new" is not a Slurm version`)
}

func TestCheckFindsIncludesBesideTheFile(t *testing.T) {
	dir := t.TempDir()
	expect.WriteFile(t, dir+"/slurm.conf", goodConf+"Include /etc/slurm/x\nInclude /no/such/mount/y\n")
	expect.WriteFile(t, dir+"/x", "NodeName=a\n")
	expect.WriteFile(t, dir+"/y", "NodeName=b\n")
	out, _ := run(t, 0, "check "+dir+"/slurm.conf", "")
	expect.Contains(t, out, "all         2")

	expect.WriteFile(t, dir+"/slurm.conf", goodConf+"Include /no/such/mount/slurm.conf\n")
	_, errs := run(t, 1, "check "+dir+"/slurm.conf", "")
	expect.Contains(t, errs, "does not exist")
}

func TestCheckReadsTheFilesBesideSlurmConf(t *testing.T) {
	dir := t.TempDir()
	expect.WriteFile(t, dir+"/cgroup.conf", "ConstrainCores=yes\r\nConstrainRAM=yes\r\n")
	const finding = `/cgroup.conf:2: no Slurm release has the key "ConstrainRAM"`
	_, errs := run(t, 1, "check "+dir+"/cgroup.conf", "")
	expect.Equal(t, "findings without slurm.conf", strings.Count(errs, "\n"), 1)
	expect.Contains(t, errs, finding)

	expect.WriteFile(t, dir+"/slurm.conf", goodConf+"NodeName=a\nTopologyPlugin=topology/tree\n")
	const lacks = "/slurm.conf:5: TopologyPlugin: topology/tree needs a topology.conf"
	_, errs = run(t, 1, "check "+dir, "")
	expect.Contains(t, errs, "error: "+dir+finding, "error: "+dir+lacks)
	_, errs = run(t, 1, "check "+dir+"/slurm.conf", "")
	expect.Contains(t, errs, "error: "+dir+finding, "warning: "+dir+lacks)

	t.Chdir(dir)
	run(t, 0, "check -", goodConf)
}

func TestCheckAndInjectAgreeOnAManifest(t *testing.T) {
	manifest := func(mode string) string {
		return fmt.Sprintf("%s---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: c, annotations: {slurm.check: %q}}\ndata: {slurm.conf: %q, x: KilWait=1}\n",
			podText, mode, goodConf+"Include /etc/slurm/x")
	}
	const finding = `/etc/slurm/x:1: no Slurm release has the key "KilWait"`
	_, errs := run(t, 1, "check -", manifest(""))
	expect.Contains(t, errs, "error: "+finding)
	_, errs = run(t, 0, "inject -f -", manifest(""))
	expect.Contains(t, errs, "warning: configmap/c: "+finding)
	_, errs = run(t, 1, "inject -f -", manifest("strict"))
	expect.Contains(t, errs, "error: configmap/c: "+finding)
	asJSON, errs := run(t, 0, "inject -f - -o json", manifest("off"))
	expect.Equal(t, "a finding with the check off", strings.Contains(errs, "KilWait"), false)
	_, errs = run(t, 1, "check -", asJSON)
	expect.Contains(t, errs, finding)
	_, errs = run(t, 1, "check -", podText)
	expect.Contains(t, errs, "no ConfigMap with the key slurm.conf")
}

func TestTheExamplesSlurmConfHasNoFindings(t *testing.T) {
	for _, version := range []string{"24.11", "26.05"} {
		_, errs := run(t, 0, "check ../../manifests/examples/slurm-cluster/config.yaml --slurm-version "+version, "")
		expect.Equal(t, "findings for "+version, errs, "")
	}
}
