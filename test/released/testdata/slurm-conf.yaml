apiVersion: v1
kind: Namespace
metadata: {name: slurm}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: slurm-conf, namespace: slurm}
data:
  slurm.conf: |
    ClusterName=demo
    SlurmctldHost=controller-0
    SelectType=select/cons_tres
    MaxNodeCount=64
    NodeSet=gpus Feature=nvidia
    PartitionName=all Nodes=ALL
    PartitionName=gpu Nodes=gpus
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: slurm
  name: slurmgate-config-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slurmgate-config-reader}
subjects:
  - {kind: ServiceAccount, namespace: slurmgate-system, name: slurmgate-cluster-source}
