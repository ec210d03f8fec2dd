# What a worker controller may do. Bind this one with a RoleBinding in its namespace. docs/security.md says why.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "slurmgate.clusterMetadata" (list $ "slurmgate-workers") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # It reads slurm.conf from these, and writes their accepted copies.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [list, watch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # An autoscaler says in these that a pool cannot grow.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  # No such resource exists. This is how the policy below knows who has this role.
  - apiGroups: [slurmgate.io]
    resources: [workers]
    verbs: [manage]
---
# Bind this one with a ClusterRoleBinding, to have cordons and faults followed. A RoleBinding cannot grant it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "slurmgate.clusterMetadata" (list $ "slurmgate-workers-nodes") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
---
# RBAC cannot limit a role to some Pods, or to some of their fields.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "slurmgate.clusterMetadata" (list $ "slurmgate-workers") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE, DELETE], resources: [pods]}
  matchConditions:
    # An account that may create Pods has its rights from elsewhere, and is not confined.
    - name: from-a-worker-controller
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace + ':') &&
        authorizer.group('slurmgate.io').resource('workers').namespace(request.namespace).check('manage').allowed() &&
        !authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()
  variables:
    - name: role
      expression: oldObject.metadata.?labels[?'slurmgate.io/role'].orValue('')
    - name: annotations
      expression: "[oldObject, object].map(pod, pod.metadata.?annotations.orValue({}))"
    - name: conditions
      expression: "[oldObject, object].map(pod, pod.status.?conditions.orValue([]).filter(c, !c.type.startsWith('slurmgate.io/') && c.type != 'SlurmNodeStateDrain'))"
  validations:
    - message: the worker controller may change only Slurm workers, and have the volumes of other Slurm Pods refreshed
      expression: >-
        variables.role == 'worker' ||
        variables.role != '' && request.operation == 'UPDATE' &&
        object.metadata.?labels == oldObject.metadata.?labels && object.status == oldObject.status &&
        variables.annotations.all(all, all.all(key, variables.annotations[0][?key] == variables.annotations[1][?key] || key == 'slurmgate.io/config-refreshed'))
    # The API server lets the affinity change only behind a scheduling gate, and only towards fewer Nodes.
    - message: the worker controller may change only the scheduling gates of a Pod's spec, and the node affinity behind them
      expression: >-
        request.operation == 'DELETE' || request.?subResource.orValue('') == 'status' ||
        oldObject.spec.?schedulingGates.orValue([]).filter(gate, gate.name != 'slurmgate.io/asleep') == object.spec.?schedulingGates.orValue([]) &&
        [oldObject, object].all(pod, pod.spec.all(key, key in ['schedulingGates', 'affinity'] || oldObject.spec[?key] == object.spec[?key]))
    - message: the worker controller may change only its own label, annotations and condition
      expression: >-
        request.operation == 'DELETE' ||
        [oldObject, object].all(pod, pod.metadata.?labels.orValue({}).all(key,
          key == 'slurmgate.io/state' || oldObject.metadata.labels[?key] == object.metadata.?labels[?key])) &&
        variables.annotations.all(all, all.all(key, variables.annotations[0][?key] == variables.annotations[1][?key] || key in [
          'slurmgate.io/slurm', 'slurmgate.io/replaced', 'slurmgate.io/config-refreshed', 'cluster-autoscaler.kubernetes.io/safe-to-evict',
          'karpenter.sh/do-not-disrupt', 'controller.kubernetes.io/pod-deletion-cost'])) &&
        variables.conditions[0] == variables.conditions[1] &&
        object.status.?phase == oldObject.status.?phase &&
        object.status.?podIPs == oldObject.status.?podIPs &&
        object.status.?hostIPs == oldObject.status.?hostIPs &&
        object.status.?containerStatuses == oldObject.status.?containerStatuses &&
        object.status.?initContainerStatuses == oldObject.status.?initContainerStatuses &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "slurmgate.clusterMetadata" (list $ "slurmgate-workers") | nindent 2 }}
spec:
  policyName: slurmgate-workers
  validationActions: [Deny]
---
# Nor can RBAC limit a role to the names with a prefix.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "slurmgate.clusterMetadata" (list $ "slurmgate-workers-copies") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [configmaps]}
  matchConditions:
    # An account that may create Pods has its rights from elsewhere, and is not confined.
    - name: from-a-worker-controller
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:' + request.namespace + ':') &&
        authorizer.group('slurmgate.io').resource('workers').namespace(request.namespace).check('manage').allowed() &&
        !authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()
  validations:
    - message: the worker controller may write only slurmgate's copies of ConfigMaps
      expression: "['slurmgate-accepted-', 'slurmgate-previous-'].exists(prefix, (object != null ? object : oldObject).metadata.name.startsWith(prefix))"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "slurmgate.clusterMetadata" (list $ "slurmgate-workers-copies") | nindent 2 }}
spec:
  policyName: slurmgate-workers-copies
  validationActions: [Deny]
