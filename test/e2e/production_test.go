package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// production is the small example as it grows into the production one, with the commands of docs/production.md.
// The Pod "laptop" stands for a user's machine.
type production struct{ site }

func TestTheProductionExample(t *testing.T) {
	if mainSuite == sandbox.Slurm2205 {
		t.Skip("the production example needs auth/slurm")
	}
	// The first build would slow the parallel tests down, so it comes before them.
	expect.NoError(t, box.LoadProductionImage(t.Context(), mainSuite))
	t.Parallel()
	p := production{newSite(t, "production", mainSuite, sandbox.ProductionNode)}
	expect.NoError(t, box.PrepareProduction(t.Context(), p.suite, p.name))
	defer p.stop()
	defer p.kubectl("delete deployments --all")
	for _, step := range []struct {
		name string
		run  func(production)
	}{
		{"each component is accepted alone", production.dryRunComponents},
		{"slurmrestd runs on the small example, without accounting", production.startSmall},
		{"the rest is added under a running job", production.grow},
		{"a user logs in, and has one home", production.logIn},
		{"MPI runs on two workers", production.runMPI},
		{"slurmrestd answers a user", production.askREST},
		{"a new user needs no restart", production.addUser},
		{"editing slurm.conf is still the whole procedure", production.editConf},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(production{p.in(t)}) }) {
			t.Log(p.try("", "logs --selector=slurmgate.io/role --all-containers --prefix --ignore-errors --tail=15"))
			return
		}
	}
}

func (p production) overlay(dir string, components ...string) string {
	p.t.Helper()
	overlay, err := box.ProductionOverlay(p.suite, p.name, dir, components...)
	expect.NoError(p.t, err)
	return overlay
}

// create makes a Secret or a ConfigMap with one file.
func (p production) create(object, file, content string) {
	p.t.Helper()
	_, err := p.try(content, "create "+object+" --from-file="+file+"=/dev/stdin")
	expect.NoError(p.t, err)
}

func (p production) trySSH(user, script string) (string, error) {
	return p.try("", "exec laptop -- ssh -o StrictHostKeyChecking=yes "+user+"@ssh", script)
}

func (p production) ssh(script string) string {
	p.t.Helper()
	output, err := p.trySSH("user1", script)
	expect.NoError(p.t, err)
	return output
}

// accounted waits until sacct shows the user's job as USER|STATE|NODES.
func (p production) accounted(name, want string) {
	p.t.Helper()
	expect.EventuallyEqual(p.t, "the job in sacct", func() string {
		return p.ssh("sacct --allocations --noheader --parsable2 --format=user,state,nnodes --name=" + name)
	}, want)
}

func (p production) dryRunComponents() {
	p.awaitAccount()
	p.apply(podYAML("laptop", "", "image: "+p.suite.ProductionImage()+", command: [sleep, inf]", "nodeName: "+sandbox.ProductionNode))
	for _, component := range []string{"accounting", "users", "ssh", "mpi"} {
		p.kubectl("apply --dry-run=server --warnings-as-errors --kustomize=" + p.overlay(sandbox.ExampleDir, component))
	}
}

func (p production) startSmall() {
	p.create("secret generic slurm-jwt", "jwt.key", rand.Text()+rand.Text())
	p.kubectl("apply --kustomize=" + p.overlay(sandbox.ExampleDir, "rest"))
	p.podIs("worker-0", api.StateIdle)
	p.podIs("gpu-worker-0", api.StateIdle)
	p.podWhere("login-0", kube.IsReady)
	p.podIn(corev1.PodRunning, "laptop")
	token := p.kubectl(inLogin + "scontrol token")
	expect.Eventually(p.t, `"UP"`, func() string {
		return fmt.Sprint(p.try("", "exec laptop -- sh -c", "export "+token+"; "+curl+"/slurm/v0.0.42/ping"))
	})
}

const curl = `curl -fsS -H "X-SLURM-USER-TOKEN: $SLURM_JWT" http://slurmrestd:6820`

func (p production) grow() {
	p.shell("laptop", `mkdir -p ~/.ssh; cd ~/.ssh
		ssh-keygen -q -t ed25519 -N '' -f key
		ssh-keygen -q -t ed25519 -N '' -f id_ed25519
		echo "ssh $(cat key.pub)" >known_hosts`)
	p.create("secret generic ssh-host-key", "key", p.shell("laptop", "cat ~/.ssh/key")+"\n")
	p.create("configmap ssh-keys", "user1", p.shell("laptop", "cat ~/.ssh/id_ed25519.pub"))

	job := p.startBatchJob("worker-0")
	old := map[string]*corev1.Pod{}
	for _, name := range []string{"controller-0", "login-0", "worker-0", "gpu-worker-0"} {
		old[name] = p.podIn(corev1.PodRunning, name)
	}
	p.kubectl("apply --warnings-as-errors --kustomize=" + p.overlay(sandbox.ProductionDir))
	for _, name := range []string{"controller-0", "login-0"} {
		p.podWhere(name, func(pod *corev1.Pod) bool { return pod.UID != old[name].UID && kube.IsReady(pod) })
	}
	p.eventually("demo", "sacctmgr --noheader --parsable2 show clusters format=cluster")
	job.complete()
	p.eventually("COMPLETED", "sacct --allocations --noheader --parsable2 --format=state --jobs="+job.id)
	p.replaced(old["worker-0"], api.StateIdle)
	p.replaced(old["gpu-worker-0"], api.StateIdle)
	for _, name := range []string{"controller-0", "slurmdbd-0"} {
		expect.Equal(p.t, "the restarts of "+name, p.podIn(corev1.PodRunning, name).Status.ContainerStatuses[0].RestartCount, 0)
	}
}

func (p production) logIn() {
	expect.Equal(p.t, "the session", p.ssh("echo $(id -un) $(hostname) $(stat -c %U:%a ~)"), "user1 login-0 user1:700")
	expect.Equal(p.t, "the home on the workers", p.ssh("echo hello >note; srun --nodes=2 cat note"), "hello\nhello")
	for _, user := range []string{"root", "user2"} {
		_, err := p.trySSH(user, "true")
		expect.ErrorContains(p.t, err, "Permission denied (publickey)")
	}
	_, err := p.trySSH("user1", "scontrol update NodeName=worker-0 State=DRAIN Reason=test")
	expect.ErrorContains(p.t, err, "Invalid user id")
}

func (p production) runMPI() {
	if p.suite == sandbox.SlurmLatest && !strings.Contains(p.ssh("srun --mpi=list 2>&1"), "pmix") {
		p.t.Skip("Debian testing builds Slurm without PMIx")
	}
	output := p.ssh("srun --nodes=2 --mpi=pmix NPopenmpi -i -n 10 -u 16 2>&1")
	expect.Contains(p.t, output, ": gpu-worker-0", ": worker-0", "Integrity check passed")
	p.accounted("NPopenmpi", "user1|COMPLETED|2")
}

func (p production) askREST() {
	p.ssh("srun --job-name=asked true")
	p.accounted("asked", "user1|COMPLETED|1")
	p.kubectl("rollout status deployment slurmrestd --timeout=3m")
	for _, path := range []string{"/slurm/v0.0.42/jobs", "/slurmdb/v0.0.42/jobs"} {
		var answer struct{ Jobs []struct{ Name string } }
		expect.NoError(p.t, json.Unmarshal([]byte(p.ssh("export $(scontrol token); "+curl+path)), &answer))
		expect.Contains(p.t, fmt.Sprint(answer.Jobs), "{asked}")
	}
	_, err := p.trySSH("user1", "curl -fsS http://slurmrestd:6820/slurm/v0.0.42/jobs")
	expect.ErrorContains(p.t, err, "returned error: 401")
}

func (p production) addUser() {
	add := func(configMap, key, line string) {
		value := p.kubectl("get configmap "+configMap, "--output=jsonpath={.data."+key+"}") + "\n" + line + "\n"
		p.kubectl("patch configmap "+configMap+" --patch", fmt.Sprintf(`{"data": {%q: %q}}`, key, value))
	}
	add("slurm-users", "passwd", "user3:*:2003:2003::/home/user3:/bin/bash")
	add("slurm-users", "group", "user3:*:2003:")
	add("ssh-keys", "user3", p.shell("laptop", "cat ~/.ssh/id_ed25519.pub"))
	p.refreshVolumes("--all")
	expect.Eventually(p.t, "uid=2003(user3) gid=2003(user3)", func() string { return fmt.Sprint(p.trySSH("user3", "srun id")) })
}

func (p production) editConf() {
	edit := box.Command(p.t.Context(), "--namespace="+p.name, "edit", "configmap", "slurm-conf")
	edit.Env = append(edit.Env, "KUBE_EDITOR=sed -i s/DefMemPerCPU=512/DefMemPerCPU=256/")
	output, err := edit.CombinedOutput()
	expect.Contains(p.t, string(output), "edited")
	expect.NoError(p.t, err)
	expect.Eventually(p.t, "Reconfigured ", func() string { return p.kubectl("events --for configmap/slurm-conf") })
	expect.Eventually(p.t, "{256M}", func() string {
		memory, err := p.trySSH("user1", "srun sh -c 'squeue --noheader --format=%m --jobs=$SLURM_JOB_ID'")
		return fmt.Sprint("{", memory, "} ", err)
	})
}
