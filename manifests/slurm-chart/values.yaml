# An image with Slurm 23.11 or later: slurmctld, slurmd, sackd and the commands. The Dockerfile beside this file has all that the switches need.
image: ""
# Slurm's ClusterName. It cannot be changed later. Default: the release's name.
clusterName: ""

# The workers, by the name of their StatefulSet and their partition. The partition "all" has every pool. Default: one pool "worker".
# A pool takes replicas, resources, placement, elastic, isolation, runtimeClassName, partition, and the keys of "common".
pools: {}

# More lines for slurm.conf. A line replaces the chart's own line for that setting, or for that partition.
slurmConf: ""
# More files beside slurm.conf, by name. job_submit.lua and cli_filter.lua also turn their plugins on, and cgroup.conf replaces the chart's.
files: {}
# Scripts that run as root on a job's workers before it starts, by name. Each starts with "#!".
prologs: {}
# The same after the job.
epilogs: {}

common:
  # More annotations for every Pod. controller, login, accounting, rest and each pool take these four keys too, and resources.
  annotations: {}
  # More labels.
  labels: {}
  # More fields of the Pod's spec. Lists such as volumes and tolerations are added to the chart's.
  podSpec: {}
  # The same for the Slurm container.
  container: {}

controller:
  # Run a second slurmctld on another Node. The state's volume must be ReadWriteMany.
  backup: false
  storage:
    # The volume for slurmctld's state. Each volume also takes className, accessMode or existingClaim.
    size: 1Gi

login:
  # With two, one takes logins while the other drains.
  replicas: 1

accounting:
  # Run slurmdbd, with MariaDB beside it.
  enabled: false
  storage:
    # The volume for MariaDB.
    size: 10Gi
  # An outside database in place of MariaDB: host, user, and passwordSecret, a Secret with the key "password". It also takes port and name.
  database: {}
  # More lines for slurmdbd.conf.
  conf: ""

rest:
  # Run slurmrestd on the Service slurmrestd, with tokens from "scontrol token".
  enabled: false

ssh:
  # Run sshd in the login Pods, on the Service ssh.
  enabled: false
  # LoadBalancer lets users in from outside.
  serviceType: ClusterIP
  # Annotations for that Service.
  serviceAnnotations: {}

# Volumes that login Pods and workers share, by name, such as {home: {size: 1Ti, className: nfs}}. Each is mounted at /NAME, or at its path.
storage: {}

# Users, such as [{name: ada, uid: 2001, sshKeys: [ssh-ed25519 AAAA…]}]. Each also takes gid and shell.
users: []

ldap:
  # Look users up in this directory through SSSD, such as ldaps://ldap.example.com.
  uri: ""
  # The search base, such as dc=example,dc=com.
  base: ""
  # More options for the domain in sssd.conf.
  options: {}
  # A Secret with files for SSSD's conf.d, such as a bind.conf with the password, and a ca.crt.
  secret: ""

keys:
  # Run a Job that creates those of the three Secrets that do not exist. It never changes one.
  create: true
  # The Secret with slurm.jwks or slurm.key. Default: RELEASE-auth.
  auth: ""
  # The Secret with jwt.key, for rest. Default: RELEASE-jwt.
  jwt: ""
  # The Secret with sshd's host key, as "key". Default: ssh-host-key.
  sshHost: ""

# slurmgate's namespace. Its cluster source may then read slurm.conf, to label Nodes with their partitions.
slurmgateNamespace: slurmgate-system
