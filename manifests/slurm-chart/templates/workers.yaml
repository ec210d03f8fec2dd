{{- define "slurm.workerPod" }}
{{- $pool := .own }}
annotations:
  slurm.role: worker
  slurm.max-unavailable: 25%
  {{- if $pool.elastic }}
  slurm.elastic: true
  {{- end }}
  {{- range $key, $value := $pool.placement }}
  slurm.{{ $key }}: {{ $value | toString | quote }}
  {{- end }}
container:
  command: [/slurmgate/bin/run-slurmd, --conf, Feature=pool-{{ $pool.name }}]
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {cpu: 2, memory: 2Gi}
  volumeMounts:
    - {name: scripts, mountPath: /etc/slurm-scripts}
    # MPI and PyTorch need more than a container's 64 MiB. It counts against the memory limit.
    - {name: shm, mountPath: /dev/shm}
  {{- if eq (dig "isolation" "" $pool) "sys-admin" }}
  securityContext: {capabilities: {add: [SYS_ADMIN]}, appArmorProfile: {type: Unconfined}}
  {{- else if and (eq (dig "isolation" "" $pool) "runtime") (regexMatch `gpu|mig-|gaudi|amd\.com|claims` (toJson $pool.resources)) }}
  securityContext: {capabilities: {add: [BPF, NET_ADMIN]}}
  {{- end }}
podSpec:
  {{- with $pool.runtimeClassName }}
  runtimeClassName: {{ quote . }}
  {{- end }}
  volumes:
    - {name: scripts, configMap: {name: {{ .root.Release.Name }}-scripts, defaultMode: 493}}
    - {name: shm, emptyDir: {medium: Memory}}
{{- end }}

{{- range $key, $pool := include "slurm.pools" . | fromYaml }}
{{- $name := include "slurm.name" (list $ $key) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "slurm.metadata" (list $ $name) | nindent 2 }}
spec: {{- include "slurm.statefulSet" (list $name (dig "replicas" 1 $pool)) | nindent 2 }}
  # The worker controller replaces outdated Pods, idle ones first.
  updateStrategy: {type: OnDelete}
  template: {{- include "slurm.pod" (list $ $name (set $pool "name" $key) "slurm.member" "slurm.workerPod" "slurm.sharedStorage" "slurm.users") | nindent 4 }}
{{- end }}
