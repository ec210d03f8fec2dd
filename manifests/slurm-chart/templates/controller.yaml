{{- $name := include "slurm.name" (list . "controller") }}
{{- $backup := .Values.controller.backup }}
{{- $account := printf "%s-workers" .Release.Name }}
{{- if and $backup (eq (.Values.controller.storage.accessMode | default "") "ReadWriteOnce") }}
  {{- fail "controller.backup needs a volume that both controllers can write to; remove controller.storage.accessMode" }}
{{- end }}

{{- define "slurm.controllerPod" }}
{{- $ := .root }}
annotations:
  slurm.role: controller
  slurm.manage-workers: true
container:
  command: [slurmctld, -D]
  ports: [{name: slurmctld, containerPort: 6817}]
  volumeMounts: [{name: state, mountPath: /var/lib/slurm/slurmctld}]
podSpec:
  serviceAccountName: {{ $.Release.Name }}-workers
  # slurmctld saves its state as it stops.
  terminationGracePeriodSeconds: 120
  volumes:
    - name: state
      persistentVolumeClaim: {claimName: {{ .own.storage.existingClaim | default (printf "state-%s-0" .name) | quote }}}
  {{- if .own.backup }}
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: {{ .name | quote }}}}}
  {{- end }}
  {{- if $.Values.accounting.enabled }}
  # A controller without accounting makes up a cluster id, and slurmdbd makes up another. The controller would exit with CLUSTER ID MISMATCH.
  # So it forgets its id, once. It keeps its jobs, and from then on that check guards against a wrong database.
  initContainers:
    - name: forget-cluster-id
      image: {{ quote $.Values.image }}
      workingDir: /state
      command:
        - sh
        - -ec
        - |
          if [ -e clustername ] && [ ! -e has-accounting ]; then sed -i 's/|.*//' clustername; fi
          touch has-accounting
      volumeMounts: [{name: state, mountPath: /state}]
  {{- end }}
{{- end }}

{{- range $ordinal, $service := ternary (list $name (printf "%s-backup" $name)) (list $name) $backup }}
---
# A ClusterIP resolves from the start, and refuses at once while its Pod is gone, so commands go on to the backup.
apiVersion: v1
kind: Service
metadata: {{- include "slurm.metadata" (list $ $service) | nindent 2 }}
spec:
  publishNotReadyAddresses: true
  selector: {statefulset.kubernetes.io/pod-name: {{ $name }}-{{ $ordinal }}}
  ports: [{name: slurmctld, port: 6817}]
{{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "slurm.metadata" (list . $name) | nindent 2 }}
spec: {{- include "slurm.statefulSet" (list $name (ternary 2 1 $backup)) | nindent 2 }}
  {{- if $backup }}
  # A new standby takes this long to listen. Only then can a rollout hand over to it.
  minReadySeconds: 10
  {{- end }}
  template: {{- include "slurm.pod" (list . $name .Values.controller "slurm.member" "slurm.controllerPod" "slurm.jwtKey" "slurm.users") | nindent 4 }}
{{- include "slurm.claim" (list . (printf "state-%s-0" $name) .Values.controller.storage (ternary "ReadWriteMany" "ReadWriteOnce" $backup)) }}
{{- if $backup }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "slurm.metadata" (list . $name) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: {{ quote $name }}}
{{- end }}
---
# The account of the worker controller, which runs beside slurmctld.
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "slurm.metadata" (list . $account) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "slurm.metadata" (list . (include "slurm.name" (list . "slurmgate-workers"))) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slurmgate-workers}
subjects: [{kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: {{ $account }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "slurm.name" (list . "slurmgate-workers-nodes") }}.{{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slurmgate-workers-nodes}
subjects: [{kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: {{ $account }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "slurm.metadata" (list . (include "slurm.name" (list . "slurmgate-config-reader"))) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slurmgate-config-reader}
subjects:
  - {kind: ServiceAccount, namespace: {{ quote .Values.slurmgateNamespace }}, name: slurmgate-cluster-source}
  - {kind: ServiceAccount, namespace: {{ quote .Values.slurmgateNamespace }}, name: slurmgate-pools}
