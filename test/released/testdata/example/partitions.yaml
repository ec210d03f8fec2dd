# Lets the cluster source read slurm.conf, to label each node with its partitions.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: slurmgate-config-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slurmgate-config-reader}
subjects:
  - {kind: ServiceAccount, namespace: slurmgate-system, name: slurmgate-cluster-source}
  # The node pools, if you have them, put the partitions into their templates.
  - {kind: ServiceAccount, namespace: slurmgate-system, name: slurmgate-pools}
