# Generated from manifests/chart/templates/admission.yaml by make manifests.
# Webhooks run in the order of their names, which puts us after Istio and Linkerd.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: slurmgate
  labels:
    app.kubernetes.io/name: slurmgate
    app.kubernetes.io/part-of: slurmgate
  annotations:
    # cert-manager fills in the CA. A placeholder here would show as drift in GitOps.
    cert-manager.io/inject-ca-from: slurmgate-system/slurmgate-webhook
webhooks:
  - name: pods.slurmgate.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: "slurmgate-system", name: slurmgate-webhook, path: /mutate-pods}
    timeoutSeconds: 5
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    # Only Slurm Pods reach the webhook, so only they wait while it is down. The
    # question marks matter: without them a Pod with no annotations is an
    # evaluation error, and is refused.
    failurePolicy: Fail
    matchConditions:
      - name: has-slurm-role
        expression: object.metadata.?annotations[?'slurm.role'].orValue('').trim() != ''
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: slurmgate
  labels:
    app.kubernetes.io/name: slurmgate
    app.kubernetes.io/part-of: slurmgate
  annotations:
    # cert-manager fills in the CA. A placeholder here would show as drift in GitOps.
    cert-manager.io/inject-ca-from: slurmgate-system/slurmgate-webhook
webhooks:
  - name: workloads.slurmgate.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: "slurmgate-system", name: slurmgate-webhook, path: /validate-workloads}
    timeoutSeconds: 2
    rules:
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [daemonsets, deployments, statefulsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [cronjobs, jobs]}
    # This check is a courtesy. The Pods are checked again.
    failurePolicy: Ignore
    matchConditions:
      # Any of our keys, since slurm.role itself may be the one that is misspelt.
      - name: has-slurm-annotations
        expression: >-
          [object.metadata.?annotations, object.spec.?template.metadata.annotations, object.spec.?jobTemplate.spec.template.metadata.annotations]
          .exists(annotations, annotations.orValue({}).exists(key, key.lowerAscii().startsWith('slurm.')))
  - name: configmaps.slurmgate.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: "slurmgate-system", name: slurmgate-webhook, path: /validate-configmaps}
    timeoutSeconds: 2
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}
    # A slurm.conf can be fixed while the webhook is down.
    failurePolicy: Ignore
    matchConditions:
      # No other ConfigMap leaves the API server. kubectl puts a file that is not UTF-8 into binaryData.
      - name: has-slurm-files
        expression: >-
          ['slurm.conf', 'cgroup.conf', 'gres.conf', 'topology.conf', 'topology.yaml']
          .exists(file, file in object.?data.orValue({}) || file in object.?binaryData.orValue({})) ||
          oldObject != null && 'slurm.conf' in oldObject.?data.orValue({})
      # slurmgate writes these itself.
      - name: is-no-copy
        expression: "!['slurmgate-accepted-', 'slurmgate-previous-'].exists(prefix, object.metadata.?name.orValue('').startsWith(prefix))"
