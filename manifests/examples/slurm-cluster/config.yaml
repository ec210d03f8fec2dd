apiVersion: v1
kind: ConfigMap
metadata:
  name: slurm-conf
data:
  slurm.conf: |
    ClusterName=demo
    # slurmctld checks its own hostname against the first name. Clients dial the second.
    SlurmctldHost=controller-0(controller)
    SlurmUser=root
    Include auth.conf
    StateSaveLocation=/var/lib/slurm/slurmctld
    SlurmdSpoolDir=/var/lib/slurm/slurmd
    MailProg=/bin/true
    MpiDefault=none
    # scontrol reboot needs a program. The worker controller does the work, and replaces the Pod.
    RebootProgram=/bin/true

    # A plain Pod cannot make cgroups, so slurmgate guards the memory. docs/isolation.md has the other ways.
    ProctrackType=proctrack/linuxproc
    TaskPlugin=task/none

    # Without a default, a job takes all of its node's memory. Give workers at least this much for each CPU.
    SelectTypeParameters=CR_CPU_Memory
    DefMemPerCPU=512

    # Workers register themselves (slurmd -Z), so there are no NodeName lines.
    SelectType=select/cons_tres
    MaxNodeCount=64
    ReturnToService=2
    GresTypes=gpu,shard
    NodeSet=gpus Feature=h100
    PartitionName=all Nodes=ALL Default=YES
    PartitionName=gpu Nodes=gpus

    # The workers of burst.yaml. slurmgate adds the lines of power saving.
    NodeSet=sleepers Feature=elastic-burst
    PartitionName=burst Nodes=sleepers SuspendTime=60
  # A file of its own, so that ../slurm-cluster-munge can replace it.
  auth.conf: |
    AuthType=auth/slurm
    CredType=cred/slurm
  cgroup.conf: |
    CgroupPlugin=disabled
