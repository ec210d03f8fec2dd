apiVersion: v1
kind: ServiceAccount
metadata:
  name: slurmgate-cluster-source
  labels:
    app.kubernetes.io/name: slurmgate-cluster-source
    app.kubernetes.io/part-of: slurmgate
  namespace: "slurmgate-system"
---
# This role owns all that is published, so deleting it takes the labels away.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slurmgate-cluster-source
  labels:
    app.kubernetes.io/name: slurmgate-cluster-source
    app.kubernetes.io/part-of: slurmgate
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # RBAC cannot limit a creation by name.
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeaturerules]
    verbs: [create]
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeaturerules]
    resourceNames: [slurmgate-resources.slurmgate-system]
    verbs: [list, watch, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [slurmgate-cluster-source]
    verbs: [get]
---
# Bind this one in each namespace that has a slurm.conf or a node config to read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slurmgate-config-reader
  labels:
    app.kubernetes.io/name: slurmgate-config-reader
    app.kubernetes.io/part-of: slurmgate
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
# Bind this one in each of --storage-namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slurmgate-storage-reader
  labels:
    app.kubernetes.io/name: slurmgate-storage-reader
    app.kubernetes.io/part-of: slurmgate
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slurmgate-cluster-source
  labels:
    app.kubernetes.io/name: slurmgate-cluster-source
    app.kubernetes.io/part-of: slurmgate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slurmgate-cluster-source}
subjects:
  - {kind: ServiceAccount, namespace: "slurmgate-system", name: slurmgate-cluster-source}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: slurmgate-cluster-source
  labels:
    app.kubernetes.io/name: slurmgate-cluster-source
    app.kubernetes.io/part-of: slurmgate
  namespace: "slurmgate-system"
rules:
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeatures]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: slurmgate-cluster-source
  labels:
    app.kubernetes.io/name: slurmgate-cluster-source
    app.kubernetes.io/part-of: slurmgate
  namespace: "slurmgate-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: slurmgate-cluster-source}
subjects:
  - {kind: ServiceAccount, namespace: "slurmgate-system", name: slurmgate-cluster-source}
