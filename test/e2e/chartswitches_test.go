package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// onOneNode are the values that fit a cluster to the sandbox, of whose Nodes only one has the large image.
const onOneNode = "common: {podSpec: {nodeSelector: {kubernetes.io/hostname: " + sandbox.H100Node + "}}}"

// readmePools fits the README's pools to two cores, and gives the GPU worker /dev/null for a GPU.
const readmePools = `pools:
  gpu:
    replicas: 1
    resources: {requests: {cpu: 10m, memory: 64Mi}, limits: {cpu: 1, memory: 1Gi, nvidia.com/gpu: 1}}
    podSpec: {volumes: [{name: gpu, hostPath: {path: /dev/null}}]}
    container: {volumeMounts: [{name: gpu, mountPath: /dev/nvidia5}]}
  burst: {replicas: 2, resources: {requests: {cpu: 10m, memory: 64Mi}, limits: {cpu: 1, memory: 1Gi}}}
storage: {home: {className: ""}}`

const ownFiles = `rest: {enabled: true}
slurmConf: "DefMemPerCPU=256\r\nSchedulerParameters=batch_sched_delay=1\r\n"
prologs: {mark: "#!/bin/sh\r\necho before $SLURM_JOB_ID >> /tmp/marks\r\n"}
epilogs: {mark: "#!/bin/sh\necho after $SLURM_JOB_ID >> /tmp/marks\n"}
files:
  job_submit.lua: |
    function slurm_job_submit(job) job.comment = "{{ from Lua }}"; return slurm.SUCCESS end
    function slurm_job_modify() return slurm.SUCCESS end`

// directory is a real OpenLDAP with one user, who has the laptop's key. Only a client with the password may read it.
const directory = `cat > /tmp/slapd.conf <<'END'
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
attributetype ( 1.3.6.1.4.1.24552.500.1.1.1.13 NAME 'sshPublicKey' SYNTAX 1.3.6.1.4.1.1466.115.121.1.40 )
moduleload back_mdb
database mdb
suffix dc=example
rootdn cn=reader,dc=example
rootpw secret
directory /tmp
access to * by users read by anonymous auth
END
slapadd -f /tmp/slapd.conf <<'END'
dn: dc=example
objectClass: domain

dn: uid=user9,dc=example
objectClass: account
objectClass: posixAccount
objectClass: extensibleObject
cn: user9
uidNumber: 9001
gidNumber: 9001
homeDirectory: /home/user9
sshPublicKey: %s
END
slapd -f /tmp/slapd.conf </dev/null >/dev/null 2>&1`

const ldapValues = `ldap: {uri: "ldap://services", base: dc=example, secret: ldap, options: {ldap_default_bind_dn: "cn=reader,dc=example", ldap_id_use_start_tls: false}}`

// TestEverySwitchOfTheChart begins with the README's values. The Pod "laptop" stands for a user's machine.
func TestEverySwitchOfTheChart(t *testing.T) {
	s := newChartSite(t, "switches", mainSuite, "home", "database-slurmdbd-0")
	expect.NoError(t, box.LoadFullImage(t.Context(), s.suite, sandbox.H100Node))
	expect.NoError(t, box.LoadServicesImage(t.Context(), sandbox.H100Node))
	defer s.stop()
	defer s.kubectl("delete deployments --all")
	readme := regexp.MustCompile("(?s)```yaml\n(# values.yaml\n.*?)```").FindStringSubmatch(expect.ReadFile(t, "../../README.md"))[1]
	if lines := strings.Count(readme, "\n"); lines > 30 {
		t.Errorf("the README's values have %d lines", lines)
	}
	key := s.startLaptop()
	users := func(names ...string) (values string) {
		for i, name := range names {
			values += fmt.Sprintf("\n- {name: %s, uid: %d, sshKeys: [%q]}", name, 2001+i, key)
		}
		return "users:" + values + "\n- {name: keyless, uid: 3000}"
	}
	values := []string{readme, "image: " + s.suite.FullImage(), onOneNode, readmePools, users("user1")}
	add := func(s site, more string) {
		values = append(values, more)
		s.helm(installChart, values...)
	}
	s.take(
		step{"a user logs in, and has one home", func(s site) {
			add(s, ownFiles)
			s.podIs("gpu-0", api.StateIdle)
			s.trustHost()
			s.logIn()
		}},
		step{"Prometheus finds the worker controller", site.startPrometheus},
		step{"MPI runs on the GPU worker and an elastic one", site.runMPI},
		step{"the site's lines and scripts apply", site.useOwnFiles},
		step{"slurmrestd answers a user", site.askREST},
		step{"a new user needs no restart", func(s site) {
			before := s.podWhere("login-0", kube.IsReady).UID
			add(s, users("user1", "user2"))
			s.refreshVolumes("--all")
			expect.Eventually(s.t, "uid=2002(user2) gid=2002(user2)", func() string { return fmt.Sprint(s.trySSH("user2", "srun --partition=gpu id")) })
			expect.Equal(s.t, "the login Pod", s.podWhere("login-0", kube.IsReady).UID, before)
		}},
		step{"a draining login Pod refuses SSH, and tells its users", site.drainSSH},
		step{"a user from LDAP logs in, and runs a job", func(s site) {
			if !s.suite.HasSSSD() {
				s.t.Skip("this Debian has no SSSD")
			}
			s.shell("services", fmt.Sprintf(directory, key))
			s.create("secret generic ldap", "bind.conf", "[domain/ldap]\nldap_default_authtok = secret\n")
			old := s.podIs("gpu-0", api.StateIdle)
			add(s, ldapValues)
			s.replaced(old, api.StateIdle)
			expect.Eventually(s.t, "uid=9001(user9)", func() string { return fmt.Sprint(s.trySSH("user9", "srun --partition=gpu --job-name=ldap id")) })
			s.eventually("user9|COMPLETED", "sacct --allusers --allocations --noheader --parsable2 --format=user,state --name=ldap")
		}},
		step{"every query of the dashboard and the alerts has an answer", site.askPrometheus},
	)
}

// startLaptop returns its public key.
func (s site) startLaptop() string {
	s.apply(podYAML("laptop", "", "image: "+s.suite.FullImage()+", command: [sleep, inf]", "nodeName: "+sandbox.H100Node))
	s.podIn(corev1.PodRunning, "laptop")
	return s.shell("laptop", "mkdir -p ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519; cat ~/.ssh/id_ed25519.pub")
}

// trustHost uses the command that helm prints.
func (s site) trustHost() {
	s.podWhere("login-0", kube.IsReady)
	s.shell("laptop", "echo ssh,login-0 "+s.slurm("ssh-keygen -y -f /etc/ssh/host-key/key")+" > ~/.ssh/known_hosts")
	expect.Eventually(s.t, "login-0", func() string { output, _ := s.trySSH("user1", "hostname"); return output })
}

// create makes a Secret or a ConfigMap with one file.
func (s site) create(object, file, content string) {
	s.t.Helper()
	_, err := s.try(content, "create "+object+" --from-file="+file+"=/dev/stdin")
	expect.NoError(s.t, err)
}

func (s site) trySSH(user, script string) (string, error) {
	return s.try("", "exec laptop -- ssh -o StrictHostKeyChecking=yes "+user+"@ssh", script)
}

func (s site) ssh(script string) string {
	s.t.Helper()
	output, err := s.trySSH("user1", script)
	expect.NoError(s.t, err)
	return output
}

// accounted waits until sacct shows the user's job as USER|STATE|NODES.
func (s site) accounted(name, want string) {
	s.t.Helper()
	expect.EventuallyEqual(s.t, "the job in sacct", func() string {
		return s.ssh("sacct --allocations --noheader --parsable2 --format=user,state,nnodes --name=" + name)
	}, want)
}

func (s site) logIn() {
	expect.Equal(s.t, "the session", s.ssh("echo $(id -un) $(hostname) $(stat -c %U:%a ~)"), "user1 login-0 user1:700")
	expect.Equal(s.t, "the home on a worker", s.ssh("echo hello >note; srun --job-name=note --partition=gpu --gres=gpu:h100:1 cat note"), "hello")
	s.accounted("note", "user1|COMPLETED|1")
	for _, user := range []string{"root", "keyless"} {
		_, err := s.trySSH(user, "true")
		expect.ErrorContains(s.t, err, "Permission denied (publickey)")
	}
	_, err := s.trySSH("user1", "scontrol update NodeName=gpu-0 State=DRAIN Reason=test")
	expect.ErrorContains(s.t, err, "Invalid user id")
}

func (s site) runMPI() {
	if s.suite == sandbox.SlurmLatest && !strings.Contains(s.ssh("srun --mpi=list 2>&1"), "pmix") {
		s.ssh("srun --nodelist=gpu-0,burst-0 true")
		s.t.Skip("Debian testing builds Slurm without PMIx")
	}
	output := s.ssh("srun --nodelist=gpu-0,burst-0 --mpi=pmix NPopenmpi -i -n 10 -u 16 2>&1")
	expect.Contains(s.t, output, ": gpu-0", ": burst-0", "Integrity check passed")
	s.accounted("NPopenmpi", "user1|COMPLETED|2")
}

func (s site) useOwnFiles() {
	id, job, _ := strings.Cut(s.ssh(`srun --partition=gpu sh -c 'squeue --noheader --format="%A %m %k" --jobs=$SLURM_JOB_ID'`), " ")
	expect.Equal(s.t, "the job", job, "256M {{ from Lua }}")
	expect.Eventually(s.t, "before "+id+"\nafter "+id, func() string { return s.inWorker("gpu-0", "cat /tmp/marks") })
}

func (s site) askREST() {
	s.kubectl("rollout status deployment slurmrestd --timeout=3m")
	for _, path := range []string{"/slurm/v0.0.42/jobs", "/slurmdb/v0.0.42/jobs"} {
		var answer struct{ Jobs []struct{ Name string } }
		expect.NoError(s.t, json.Unmarshal([]byte(s.ssh(`export $(scontrol token); curl -fsS -H "X-SLURM-USER-TOKEN: $SLURM_JWT" http://slurmrestd:6820`+path)), &answer))
		expect.Contains(s.t, fmt.Sprint(answer.Jobs), "{note}")
	}
	_, err := s.trySSH("user1", "curl -fsS http://slurmrestd:6820/slurm/v0.0.42/jobs")
	expect.ErrorContains(s.t, err, "returned error: 401")
}

// drainSSH has an salloc whose job is cancelled, and whose shell would stay for ever.
func (s site) drainSSH() {
	old := s.podWhere("login-0", kube.IsReady)
	s.shell("laptop", `(echo 'echo in job $SLURM_JOB_ID.'; sleep 1000) 2>/dev/null | ssh -tt user1@ssh salloc --partition=gpu --job-name=shell > /tmp/terminal 2>&1 &`)
	terminal := func() string { return s.shell("laptop", "cat /tmp/terminal") }
	s.eventually("RUNNING", "squeue --noheader --format=%T --name=shell")
	s.evict("login-0")
	expect.Eventually(s.t, "login-0 is shutting down. It takes no new logins", terminal)
	_, err := s.trySSH("user1", "true")
	expect.ErrorContains(s.t, err, "It takes no new logins")
	s.slurm("scancel --name=shell")
	s.podWhere("login-0", func(pod *corev1.Pod) bool { return pod.UID != old.UID && kube.IsReady(pod) })
}

// TestTheChartReplacesTheProductionExampleOfTheLastRelease takes the step in CHANGELOG.md, and then moves to an outside database.
func TestTheChartReplacesTheProductionExampleOfTheLastRelease(t *testing.T) {
	s := newChartSite(t, "replace", mainSuite, "home", "database-slurmdbd-0")
	expect.NoError(t, box.LoadFullImage(t.Context(), s.suite, sandbox.H100Node))
	defer s.stop()
	defer s.kubectl("delete deployments --all")
	key := s.startLaptop()
	s.create("secret generic slurm-auth", s.auth.File, s.auth.NewKey())
	s.create("secret generic slurm-jwt", "jwt.key", rand.Text()+rand.Text())
	s.create("secret generic ssh-host-key", "key", s.shell("laptop", "cat ~/.ssh/id_ed25519")+"\n")
	s.create("configmap ssh-keys", "user1", key)
	example, err := box.ReleasedProduction(t.Context(), s.suite, s.name)
	expect.NoError(t, err)
	s.kubectl("apply --kustomize=" + example)
	worker := s.podIs("worker-0", api.StateIdle)
	s.trustHost()
	s.ssh("echo kept >note; srun --job-name=before --nodelist=worker-0 true")
	s.accounted("before", "user1|COMPLETED|1")
	j := s.startBatchJob("worker-0")

	values := []string{"image: " + s.suite.FullImage(), onOneNode, fmt.Sprintf("users: [{name: user1, uid: 2001, sshKeys: [%q]}]", key),
		`{clusterName: demo, accounting: {enabled: true}, rest: {enabled: true}, ssh: {enabled: true}, storage: {home: {size: 10Gi}}, pools: {worker: {}, burst: {elastic: true, replicas: 4}}}`}
	s.take(
		step{"the chart takes over under a job", func(s site) {
			old := []*corev1.Pod{s.podWhere("controller-0", kube.IsReady), s.podWhere("slurmdbd-0", kube.IsReady), s.podWhere("login-0", kube.IsReady)}
			s.kubectl("delete statefulsets --all --cascade=orphan")
			s.helm(installChart+" --take-ownership --force-conflicts", values...)
			for _, before := range old {
				s.podWhere(before.Name, func(pod *corev1.Pod) bool { return pod.UID != before.UID && kube.IsReady(pod) })
			}
			j.site = s
			j.complete()
			s.replaced(worker, api.StateIdle)
			s.accounted("before", "user1|COMPLETED|1")
			expect.Equal(s.t, "the home", s.ssh("srun --partition=worker cat note"), "kept")
		}},
		step{"slurmdbd moves to an outside database", func(s site) {
			const password = `a #b\c'd`
			s.kubectl("expose pod laptop --name=database --port=3306")
			dump := s.kubectl("exec slurmdbd-0 --container=mariadb -- sh -ec", `cd /var/lib/mysql; printf 'FLUSH TABLES WITH READ LOCK;\nsystem tar czf /tmp/data.tar data\n' | mariadb; base64 /tmp/data.tar`)
			_, err := s.try(dump, "exec --stdin laptop -- sh -ec", "cd /tmp; base64 -d | tar xzf -; mkdir -p /run/mysqld; chown mysql /run/mysqld; mariadbd --no-defaults --user=mysql --datadir=/tmp/data --innodb-snapshot-isolation=OFF </dev/null >log 2>&1 &")
			expect.NoError(s.t, err)
			s.shell("laptop", `until mariadb -e 'SELECT 1' 2>/dev/null; do sleep 0.2; done
mariadb <<'END'
GRANT ALL ON slurm_acct_db.* TO slurm IDENTIFIED BY 'a #b\\c''d';
END`)
			s.create("secret generic database", "password", password+"\n")
			old := s.podWhere("slurmdbd-0", kube.IsReady)
			s.helm(installChart, append(values, "accounting: {database: {host: database, user: slurm, passwordSecret: database}}")...)
			s.podWhere(old.Name, func(pod *corev1.Pod) bool { return pod.UID != old.UID && kube.IsReady(pod) })
			s.eventually("user1", "sacct --allusers --allocations --noheader --parsable2 --format=user --name=before")
			expect.Equal(s.t, "the guard's warnings", strings.Count(s.log(old.Name, "slurm"), "nothing guards"), 0)
		}},
	)
}
