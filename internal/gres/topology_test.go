package gres_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/test/expect"
)

func topologyOf(n *corev1.Node, own ...string) string {
	_, value, _ := strings.Cut(gres.HostOf(n, own).Facts(container(pod("slurm.topology=True")), gres.Claimed{}).NodeConf, " Topology=")
	return value
}

const (
	tier = " fabric.topograph.run/tier-"
	zone = " topology.kubernetes.io/zone=z"
	aws  = " topology.k8s.aws/network-node-layer-"
)

func TestTheSwitchesFollowTheLabels(t *testing.T) {
	checksums := regexp.MustCompile(`-[a-z]{8}\b`)
	for name, c := range map[string]struct{ labels, own, want string }{
		"Topograph":           {tier + "0=l" + tier + "1=s" + tier + "2=c" + tier + "10=top" + aws + "1=x" + zone, "", "top:c:s:l"},
		"Topograph before 1":  {"network.topology.nvidia.com/leaf=l network.topology.nvidia.com/spine=s network.topology.nvidia.com/core=c", "", "c:s:l"},
		"AWS":                 {aws + "1=a" + aws + "2=b" + aws + "3=c", "", "a:b:c"},
		"AWS with 4 layers":   {aws + "1=a" + aws + "2=b" + aws + "3=c" + aws + "4=d", "", "a:b:c:d"},
		"Google":              {"cloud.google.com/gce-topology-block=b cloud.google.com/gce-topology-subblock=s cloud.google.com/gce-topology-host=h", "", "b:s"},
		"Oracle":              {"oci.oraclecloud.com/host.network_block_id=b oci.oraclecloud.com/host.rack_id=r", "", "b:r"},
		"Nebius":              {"topology.nebius.com/tier-1=l topology.nebius.com/tier-2=s", "", "s:l"},
		"a gap":               {tier + "0=l" + tier + "1=" + tier + "2=c", "", "c:l"},
		"a zone":              {zone, "", "z"},
		"nothing":             {"", "", "unlabelled"},
		"the admin's":         {"a.io/rack=r a.io/row=w" + tier + "0=l", "a.io/row a.io/rack", "w:r"},
		"none of the admin's": {tier + "0=l" + zone, "a.io/rack", "z"},
	} {
		t.Run(name, func(t *testing.T) {
			expect.Equal(t, "Topology", checksums.ReplaceAllString(topologyOf(node(c.labels), strings.Fields(c.own)...), ""), "default:root:"+c.want)
		})
	}
}

func TestTopologyIsOnlyForPodsThatAsk(t *testing.T) {
	for _, words := range []string{"", "slurm.topology=false"} {
		expect.Equal(t, words, factsOn(node(zone), words).NodeConf, "Feature=unlabelled")
	}
}

// Running workers keep their switches, so a new release must give new workers the same.
func TestSwitchNamesAreStableAndAlikeInBothOfTopographsSpellings(t *testing.T) {
	const want = "default:root:s1-sdeqzjii:l1-jmbygvjr"
	expect.Equal(t, "tiers", topologyOf(node(tier+"0=l1"+tier+"1=s1")), want)
	expect.Equal(t, "leaf and spine", topologyOf(node("network.topology.nvidia.com/leaf=l1 network.topology.nvidia.com/spine=s1")), want)
}

// These are the conditions of topology_p_add_rm_node in Slurm's topology/tree.
func TestAnyNodesMakeOneTreeWithNodesOnlyOnLeaves(t *testing.T) {
	long := strings.Repeat("9", 62)
	value := rapid.SampledFrom([]string{"", "", "a", "A", "b", "a-b", "root", "unlabelled", long + "1", long + "2", "x:y,z [1-9]", "?"})
	safe := regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,61}[a-z]$`)
	rapid.Check(t, func(r *rapid.T) {
		type place struct {
			parent string
			isLeaf bool
		}
		places, leaves := map[string]place{"root": {}}, map[string]string{}
		for range 30 {
			n, tiers := node(""), [3]string{}
			for i := range tiers {
				tiers[i] = value.Draw(r, "tier")
				n.Labels[fmt.Sprint("fabric.topograph.run/tier-", i)] = tiers[i]
			}
			meaning := fmt.Sprintf("%q", tiers)
			if n.Labels[corev1.LabelTopologyZone] = value.Draw(r, "zone"); tiers == [3]string{} {
				meaning = n.Labels[corev1.LabelTopologyZone]
			}
			path := strings.Split(topologyOf(n), ":")[1:]
			for i, name := range path[1:] {
				here := place{path[i], i == len(path)-2}
				if before, known := places[name]; !safe.MatchString(name) || known && before != here {
					r.Fatalf("%s is %+v in %v, and was %+v", name, here, path, before)
				}
				places[name] = here
			}
			if before, known := leaves[path[len(path)-1]]; len(path) < 2 || known && before != meaning {
				r.Fatalf("%s and %s share %v", before, meaning, path)
			}
			leaves[path[len(path)-1]] = meaning
		}
	})
}

func TestTheAdminsTopologyLabelsAreChecked(t *testing.T) {
	for text, want := range map[string]string{
		" a.io/row , rack,":       "[a.io/row rack] <nil>",
		"a.io/rack=r1":            `"a.io/rack=r1" is not a label's key`,
		"rack,rack":               "rack is listed twice",
		strings.Repeat("a,", 999): "the limit is 16",
	} {
		expect.Contains(t, fmt.Sprint(gres.ParseTopologyLabels([]string{text})), want)
	}
}
