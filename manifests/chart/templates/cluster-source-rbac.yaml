apiVersion: v1
kind: ServiceAccount
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-cluster-source") | nindent 2 }}
---
# This role owns all that is published, so deleting it takes the labels away.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "slurmgate.clusterMetadata" (list $ "slurmgate-cluster-source") | nindent 2 }}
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
    resourceNames: [slurmgate-resources.{{ .Release.Namespace }}]
    verbs: [list, watch, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [slurmgate-cluster-source]
    verbs: [get]
---
{{ include "slurmgate.binding" (list $ "slurmgate-cluster-source" "slurmgate-cluster-source" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-cluster-source") | nindent 2 }}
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
  # One Lease elects the leader. Another records who owns each cluster name, and which inputs are refused.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-cluster-source") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: slurmgate-cluster-source}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: slurmgate-cluster-source}
---
# Bind this one in each namespace that has a slurm.conf or a node config to read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "slurmgate.clusterMetadata" (list $ "slurmgate-config-reader") | nindent 2 }}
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
metadata: {{- include "slurmgate.clusterMetadata" (list $ "slurmgate-storage-reader") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
{{- range .Values.clusterSource.storageNamespaces }}
---
{{ include "slurmgate.binding" (list $ "slurmgate-storage-reader" "slurmgate-cluster-source" .) }}
{{- end }}
