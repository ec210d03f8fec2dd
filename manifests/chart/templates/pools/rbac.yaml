{{- if .Values.pools.enabled }}
# What the node pools' server may do. docs/security.md says why.
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-pools") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "slurmgate.clusterMetadata" (list $ "slurmgate-pools") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
---
{{ include "slurmgate.binding" (list $ "slurmgate-pools" "slurmgate-pools" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "slurmgate.clusterMetadata" (list $ "slurmgate-pools-orders") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch, create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [slurmgate-pools-orders], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [slurmgate-pools-status], verbs: [patch]}
  # It says which Slurm cluster owns a name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [slurmgate-cluster-source-status], verbs: [get]}
---
{{ include "slurmgate.binding" (list $ "slurmgate-pools-orders" "slurmgate-pools" .Release.Namespace) }}
---
# A Node's Events are in the namespace default.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "slurmgate.clusterMetadata" (list $ "slurmgate-pools-events") | nindent 2 }}
rules:
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
---
{{ include "slurmgate.binding" (list $ "slurmgate-pools-events" "slurmgate-pools" "default") }}
---
# For users whose slurmgate explain is to show the pools. Nobody is bound to it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "slurmgate.clusterMetadata" (list $ "slurmgate-pools-reader") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [slurmgate-pools-status, cluster-autoscaler-status], verbs: [get]}
  # It says which namespace is slurmgate's.
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [slurmgate], verbs: [get]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "slurmgate.clusterMetadata" (list $ "slurmgate-pools") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}
  matchConditions:
    - name: from-the-pools
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:slurmgate-pools'
  validations:
    - message: the node pools may create no ConfigMap but that of their orders
      expression: request.operation != 'CREATE' || object.metadata.name == 'slurmgate-pools-orders'
    - message: the node pools may change nothing of a Node but remove their startup taint
      expression: >-
        request.operation != 'UPDATE' ||
        object.spec.?taints.orValue([]) == oldObject.spec.?taints.orValue([]).filter(taint, taint.key != 'startup-taint.cluster-autoscaler.kubernetes.io/slurmgate') &&
        object.spec.?unschedulable == oldObject.spec.?unschedulable &&
        object.spec.?providerID == oldObject.spec.?providerID &&
        object.spec.?podCIDRs == oldObject.spec.?podCIDRs &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "slurmgate.clusterMetadata" (list $ "slurmgate-pools") | nindent 2 }}
spec:
  policyName: slurmgate-pools
  validationActions: [Deny]
{{- end }}
