{{- define "slurmgate.hook" -}}
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-uninstall") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end -}}

# These exist only while helm uninstall runs. A DaemonSet that is simply deleted
# cannot tell that from a restart, and so leaves its files on the nodes.
apiVersion: v1
kind: ServiceAccount
{{ include "slurmgate.hook" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "slurmgate.hook" . }}
rules:
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [slurmgate-source], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "slurmgate.hook" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: slurmgate-uninstall}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: slurmgate-uninstall}
---
apiVersion: batch/v1
kind: Job
{{ include "slurmgate.hook" . }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 1
  template:
    spec:
      {{- include "slurmgate.pod" (list . "slurmgate-uninstall" .Values.webhook) | nindent 6 }}
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: uninstall
          {{- include "slurmgate.container" (list . "slurmgate" .Values.webhook) | nindent 10 }}
          args: [uninstall-source, --namespace={{ .Release.Namespace }}]
