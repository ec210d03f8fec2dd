{{- define "slurm.keysHook" -}}
{{ include "slurm.metadata" (list . (printf "%s-keys" .Release.Name)) }}
annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"}
{{- end }}

{{- define "slurm.keysPod" }}
{{- $ := .root }}
# slurmgate mounts its own program for this command. This role is the one whose gate waits for nothing.
annotations: {slurm.role: accounting}
container:
  command:
    - /slurmgate/bin/slurmgate
    - make-keys
    - --auth={{ include "slurm.authSecret" $ }}
    {{- if $.Values.rest.enabled }}
    - --jwt={{ include "slurm.jwtSecret" $ }}
    {{- end }}
    {{- if $.Values.ssh.enabled }}
    - --ssh-host={{ include "slurm.sshHostSecret" $ }}
    {{- end }}
podSpec:
  restartPolicy: Never
  serviceAccountName: {{ .name }}
  automountServiceAccountToken: true
{{- end }}

{{/* Before an installation, none of the release's volumes exists. So a hook or a test takes from "common" only where it may run. */}}
{{- define "slurm.briefPod" }}
{{- $ := first . }}
{{- $common := dict "podSpec" (pick $.Values.common.podSpec "affinity" "nodeSelector" "tolerations" "imagePullSecrets" "securityContext") "container" (pick $.Values.common.container "imagePullPolicy" "securityContext" "resources") }}
{{- $root := dict "Release" $.Release "Values" (set (omit $.Values "common") "common" $common) }}
{{- include "slurm.pod" (concat (list $root (index . 1) dict) (slice . 2)) }}
{{- end }}

{{- if .Values.keys.create }}
{{- $name := printf "%s-keys" .Release.Name }}
# The keys are made in the cluster, and are not part of the release. So no rendering of this chart holds or changes one.
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "slurm.keysHook" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "slurm.keysHook" . | nindent 2 }}
rules: [{apiGroups: [""], resources: [secrets], verbs: [create]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "slurm.keysHook" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: {{ $name }}}]
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "slurm.keysHook" . | nindent 2 }}
spec:
  ttlSecondsAfterFinished: 300
  template: {{- include "slurm.briefPod" (list . $name "slurm.keysPod") | nindent 4 }}
{{- end }}
