# The account of the worker controller, which slurm.manage-workers runs beside slurmctld.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: slurm-workers
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: slurmgate-workers
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slurmgate-workers}
subjects:
  - {kind: ServiceAccount, name: slurm-workers}
---
# Lets it see cordons. For a second Slurm cluster, give this binding another name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slurmgate-workers-nodes.slurm
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slurmgate-workers-nodes}
subjects:
  - {kind: ServiceAccount, name: slurm-workers}
