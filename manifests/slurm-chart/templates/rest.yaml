{{- define "slurm.restPod" }}
# It passes each caller's token on, so it has no key.
annotations:
  slurm.role: rest
  slurm.config: {{ .root.Release.Name }}-conf
container:
  # Without accounting, the plugin slurmdbd makes it exit.
  command: [slurmrestd, -a, rest_auth/jwt, -s, {{ ternary "slurmctld,slurmdbd" "slurmctld" .root.Values.accounting.enabled | quote }}, "0.0.0.0:6820"]
  env:
    - {name: SLURM_JWT, value: daemon}
    # A container may not call unshare, and has its own namespaces already.
    - {name: SLURMRESTD_SECURITY, value: "disable_unshare_sysv,disable_unshare_files"}
  ports: [{name: http, containerPort: 6820}]
  readinessProbe: {tcpSocket: {port: 6820}}
podSpec:
  # As process 1, slurmrestd 24.11 ignores SIGTERM.
  terminationGracePeriodSeconds: 5
  # slurmrestd refuses to run as root.
  securityContext: {runAsUser: 65534, runAsGroup: 65534}
{{- end }}

{{- if .Values.rest.enabled }}
{{- $name := include "slurm.name" (list . "slurmrestd") }}
apiVersion: v1
kind: Service
metadata: {{- include "slurm.metadata" (list . $name) | nindent 2 }}
spec:
  selector: {app: {{ quote $name }}}
  ports: [{name: http, port: 6820}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "slurm.metadata" (list . $name) | nindent 2 }}
spec:
  selector:
    matchLabels: {app: {{ quote $name }}}
  template: {{- include "slurm.pod" (list . $name .Values.rest "slurm.restPod") | nindent 4 }}
{{- end }}
