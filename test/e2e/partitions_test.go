package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// startRESTD starts slurmrestd, on a port and on a socket in /state.
func (n namespace) startRESTD(suite sandbox.Suite) {
	n.t.Helper()
	plugin := "slurmctld"
	if suite == sandbox.Slurm2205 {
		plugin = "v0.0.38"
	}
	n.shell("ctl", `mkdir -p -m 777 /state/run; rm -f /state/run/socket
SLURM_JWT=daemon SLURMRESTD_SECURITY=disable_unshare_sysv,disable_unshare_files setpriv --reuid=65534 --regid=65534 --clear-groups \
  slurmrestd -s `+plugin+` -a rest_auth/jwt 0.0.0.0:6820 unix:/state/run/socket >/tmp/restd 2>&1 </dev/null &
echo $! >/tmp/restd-pid`)
}

// TestPartitionsLiveFromSlurmrestd has one cluster source read one controller as two clusters.
func TestPartitionsLiveFromSlurmrestd(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		n, cluster := newNamespace(t), string(suite)
		n.slurmHost("ctl", suite)
		n.kubectl("expose pod ctl --name=restd --port=6820")
		address := n.kubectl("get node " + sandbox.JetsonNode + ` --output=jsonpath={.status.addresses[?(@.type=="InternalIP")].address}`)
		config := strings.Replace(controllerConfig(`SlurmctldHost=ctl
AuthAltTypes=auth/jwt
SlurmdTimeout=0
NodeName=n1 NodeHostname=cpu-server NodeAddr=127.0.0.2
NodeName=n2 NodeAddr=`+address+`
NodeSet=fast Feature=infiniband
PartitionName=listed Nodes=n[1-2]
PartitionName=by-feature Nodes=fast
`), "ClusterName=lab", "ClusterName="+cluster, 1)
		setConfig := func(text string) { n.setConfig("conf", fmt.Sprintf("slurm.conf: %q", text)) }
		setConfig(config)
		const newKey = "umask 077; head -c 32 /dev/urandom >/state/jwt_hs256.key"
		const newToken = "scontrol token lifespan=3600 >/state/token.new; mv /state/token.new /state/token"
		n.shell("ctl", newKey)
		n.startController("ctl", config)
		expect.Eventually(t, "Running as primary controller", n.controllerLog("ctl"))
		n.startRESTD(suite)
		n.shell("ctl", "echo wrong >/state/token; echo '[{name: sock-"+cluster+", sock: /state/run/socket, userName: root, tokenFile: /state/token}]' >/state/clusters.yaml")

		n.kubectl("create clusterrolebinding " + n.name + " --clusterrole=cluster-admin --serviceaccount=" + n.name + ":default")
		n.apply(podYAML("source", "", `image: localhost/slurmgate:dev, securityContext: {runAsUser: 65534}, volumeMounts: [{name: state, mountPath: /state}],
    args: [serve, cluster-source, --update-interval=1s, --clusters=/state/clusters.yaml, --slurm-conf=conf, '--endpoint=http://restd:6820', --user-name=root, --token-file=/state/token]`,
			fmt.Sprintf("volumes: [{name: state, hostPath: {path: %s/%s}}]", box.Dir(), n.name)))
		defer func() {
			if t.Failed() {
				t.Log(n.log("source", "main"), n.shell("ctl", "tail /tmp/restd /tmp/log"))
			}
		}()
		members := func(cluster, partition string, nodes ...string) {
			t.Helper()
			key := string(labels.Partition(cluster, partition))
			for i := range nodes {
				nodes[i] += " " + key + "=true"
			}
			waitForMarks(t, " "+key, strings.Join(nodes, ", "))
		}
		stale := func(want bool, log string) {
			t.Helper()
			expect.Eventually(t, log, func() string { return n.log("source", "main") })
			expect.Eventually(t, fmt.Sprint(want), func() string {
				if seconds := n.metric("source", `cluster_source_stale_seconds{source="partitions-`+n.name); seconds >= 0 {
					return fmt.Sprint(seconds > 0)
				}
				return "no metric"
			})
		}

		stale(true, "the token is wrong")
		n.shell("ctl", newToken)
		members("sock-"+cluster, "listed", sandbox.CPUNode, sandbox.JetsonNode)
		members(cluster, "listed", sandbox.CPUNode, sandbox.JetsonNode)
		members(cluster, "by-feature", sandbox.H100Node)
		stale(false, "")

		const awkward = "_new+1"
		n.shell("ctl", "scontrol create PartitionName="+awkward+" Nodes=n2")
		n.apply(podYAML("user", "slurm.role: accounting, slurm.partition: "+cluster+"/"+awkward, "command: ['true']", "restartPolicy: Never"))
		expect.Equal(t, "the node", n.podIn(corev1.PodSucceeded, "user").Spec.NodeName, sandbox.JetsonNode)
		n.shell("ctl", "scontrol delete PartitionName="+awkward)
		members(cluster, awkward)

		// Through each of three failures, no object is touched.
		const versions = "get nodefeatures --output=jsonpath={.items[*].metadata.resourceVersion}"
		members("sock-"+cluster, awkward)
		before := n.kubectl(versions)
		n.shell("ctl", "kill $(cat /tmp/restd-pid)")
		stale(true, "connection refused")
		n.startRESTD(suite)
		stale(false, "")
		setConfig(config + "NodeName=\n")
		stale(true, "NodeName= has no value")
		expect.Eventually(t, fmt.Sprint("slurm.conf:", strings.Count(config, "\n")+1, ": "), func() string { return n.kubectl("get events --field-selector=reason=InvalidConfig") })
		setConfig(config)
		stale(false, "")
		n.killController("ctl")
		stale(true, "slurmctld is down")
		n.shell("ctl", newKey)
		n.startController("ctl", config)
		expect.Eventually(t, "Running as primary controller", n.controllerLog("ctl"))
		n.shell("ctl", newToken)
		stale(false, "")
		expect.Equal(t, "the objects' versions", n.kubectl(versions), before)

		n.shell("ctl", "for name in listed by-feature spare; do scontrol delete PartitionName=$name; done")
		waitForMarks(t, cluster+".partition", "")
	})
}
