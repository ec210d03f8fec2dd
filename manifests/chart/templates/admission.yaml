{{- define "slurmgate.registration" -}}
metadata: {{- include "slurmgate.clusterMetadata" (list $ "slurmgate") | nindent 2 }}
  annotations:
    # cert-manager fills in the CA. A placeholder here would show as drift in GitOps.
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/slurmgate-webhook
{{- end }}

{{- define "slurmgate.call" -}}
admissionReviewVersions: [v1]
sideEffects: None
clientConfig:
  service: {namespace: {{ (first .).Release.Namespace | quote }}, name: slurmgate-webhook, path: {{ last . }}}
{{- with (first .).Values.namespaces }}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
{{- end }}
{{- end -}}

# Webhooks run in the order of their names, which puts us after Istio and Linkerd.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "slurmgate.registration" . }}
webhooks:
  - name: pods.slurmgate.io
    {{- include "slurmgate.call" (list . "/mutate-pods") | nindent 4 }}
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
{{- if or .Values.webhook.checkWorkloads .Values.webhook.checkConfigMaps }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "slurmgate.registration" . }}
webhooks:
{{- if .Values.webhook.checkWorkloads }}
  - name: workloads.slurmgate.io
    {{- include "slurmgate.call" (list . "/validate-workloads") | nindent 4 }}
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
{{- end }}
{{- if .Values.webhook.checkConfigMaps }}
  - name: configmaps.slurmgate.io
    {{- include "slurmgate.call" (list . "/validate-configmaps") | nindent 4 }}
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
{{- end }}
{{- end }}
