# Generated from manifests/chart/templates/relay.yaml by make manifests.
# What the relay, which runs in the webhook's Pods, may do. docs/security.md says why.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slurmgate-relay
  labels:
    app.kubernetes.io/name: slurmgate-relay
    app.kubernetes.io/part-of: slurmgate
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # It watches ConfigMaps' metadata, and reads those that it copies. The policy below confines the writes.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete]
  # The headless Service in which Slurm Pods have their names. The policy slurmgate-relay-hosts confines the slices.
  - apiGroups: [""]
    resources: [services]
    resourceNames: [slurmgate-hosts]
    verbs: [create, patch, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, create, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slurmgate-relay-nodes
  labels:
    app.kubernetes.io/name: slurmgate-relay-nodes
    app.kubernetes.io/part-of: slurmgate
rules:
  # The policy slurmgate-relay-nodes confines the patches.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slurmgate-relay
  labels:
    app.kubernetes.io/name: slurmgate-relay
    app.kubernetes.io/part-of: slurmgate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slurmgate-relay}
subjects:
  - {kind: ServiceAccount, namespace: "slurmgate-system", name: slurmgate-webhook}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slurmgate-relay-nodes
  labels:
    app.kubernetes.io/name: slurmgate-relay-nodes
    app.kubernetes.io/part-of: slurmgate
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slurmgate-relay-nodes}
subjects:
  - {kind: ServiceAccount, namespace: "slurmgate-system", name: slurmgate-webhook}
---
# The Lease chooses the one replica that writes.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: slurmgate-relay-lease
  labels:
    app.kubernetes.io/name: slurmgate-relay-lease
    app.kubernetes.io/part-of: slurmgate
  namespace: "slurmgate-system"
rules:
  # RBAC cannot limit a creation by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [slurmgate-relay]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: slurmgate-relay-lease
  labels:
    app.kubernetes.io/name: slurmgate-relay-lease
    app.kubernetes.io/part-of: slurmgate
  namespace: "slurmgate-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: slurmgate-relay-lease}
subjects:
  - {kind: ServiceAccount, namespace: "slurmgate-system", name: slurmgate-webhook}
---
# By itself, patch on pods/status would also reach any Pod's labels and address,
# and with them any Service's traffic. Nor can RBAC limit a role to the names that have a prefix.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slurmgate-relay
  labels:
    app.kubernetes.io/name: slurmgate-relay
    app.kubernetes.io/part-of: slurmgate
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods/status]
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [configmaps]}
  matchConditions:
    - name: from-the-relay
      expression: request.userInfo.username == 'system:serviceaccount:slurmgate-system:slurmgate-webhook'
  variables:
    - name: isConfigMap
      expression: request.resource.resource == 'configmaps'
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - message: the relay may write only accepted copies, and delete only those and previous copies
      expression: >-
        !variables.isConfigMap || (request.operation == 'DELETE' ?
          ['slurmgate-accepted-', 'slurmgate-previous-'].exists(prefix, oldObject.metadata.name.startsWith(prefix)) :
          object.metadata.name.startsWith('slurmgate-accepted-'))
    - message: the relay may change only Slurm Pods that are pending
      expression: >-
        variables.isConfigMap ||
        oldObject.metadata.?labels[?'slurmgate.io/role'].hasValue() && dyn(oldObject).status.phase == 'Pending'
    - message: the relay may change nothing but annotations
      expression: >-
        variables.isConfigMap ||
        dyn(object).status == dyn(oldObject).status &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.metadata.?generateName == oldObject.metadata.?generateName
    - message: the relay may change only annotations under slurmgate.io/
      expression: >-
        variables.isConfigMap ||
        [variables.before, variables.after].all(annotations, annotations.all(key,
          key.startsWith('slurmgate.io/') || variables.before[?key] == variables.after[?key]))
---
# By themselves, the rights to Services and EndpointSlices would reach any Service's traffic.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slurmgate-relay-hosts
  labels:
    app.kubernetes.io/name: slurmgate-relay-hosts
    app.kubernetes.io/part-of: slurmgate
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [services]}
      - {apiGroups: [discovery.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [endpointslices]}
  matchConditions:
    - name: from-the-relay
      expression: request.userInfo.username == 'system:serviceaccount:slurmgate-system:slurmgate-webhook'
  validations:
    - message: the relay's Service must be headless, without a selector or a port
      expression: >-
        request.resource.resource != 'services' ||
        dyn(object).spec.?clusterIP.orValue('') == 'None' && !has(dyn(object).spec.selector) && !has(dyn(object).spec.ports) && !has(dyn(object).spec.externalIPs)
    - message: the relay may write only the EndpointSlices of slurmgate-hosts
      expression: >-
        request.resource.resource != 'endpointslices' ||
        [object, oldObject].all(slice, slice == null || slice.metadata.?labels[?'kubernetes.io/service-name'].orValue('') == 'slurmgate-hosts')
---
# By itself, patch on nodes would reach their labels and taints.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: slurmgate-relay-nodes
  labels:
    app.kubernetes.io/name: slurmgate-relay-nodes
    app.kubernetes.io/part-of: slurmgate
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: from-the-relay
      expression: request.userInfo.username == 'system:serviceaccount:slurmgate-system:slurmgate-webhook'
  variables:
    - name: annotations
      expression: "[oldObject, object].map(node, node.metadata.?annotations.orValue({}))"
  validations:
    - message: the relay may change nothing of a Node but the annotations that keep an autoscaler from removing it
      expression: >-
        object.?spec == oldObject.?spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.annotations.all(all, all.all(key, variables.annotations[0][?key] == variables.annotations[1][?key] || key in [
          'cluster-autoscaler.kubernetes.io/scale-down-disabled', 'slurmgate.io/scale-down-disabled-for',
          'karpenter.sh/do-not-disrupt', 'slurmgate.io/do-not-disrupt-for']))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slurmgate-relay
  labels:
    app.kubernetes.io/name: slurmgate-relay
    app.kubernetes.io/part-of: slurmgate
spec:
  policyName: slurmgate-relay
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slurmgate-relay-hosts
  labels:
    app.kubernetes.io/name: slurmgate-relay-hosts
    app.kubernetes.io/part-of: slurmgate
spec:
  policyName: slurmgate-relay-hosts
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: slurmgate-relay-nodes
  labels:
    app.kubernetes.io/name: slurmgate-relay-nodes
    app.kubernetes.io/part-of: slurmgate
spec:
  policyName: slurmgate-relay-nodes
  validationActions: [Deny]
