{{- define "slurmgate.monitored" -}}
metadata:
  name: slurmgate
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict "app.kubernetes.io/part-of" "slurmgate") .Values.metrics.labels | toYaml | nindent 4 }}
{{- end }}

{{- if .Values.metrics.serviceMonitor }}
{{- range compact (list "slurmgate-webhook" "slurmgate-cluster-source" "slurmgate-source" (ternary "slurmgate-pools" "" .Values.pools.enabled)) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ . }}-metrics
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: {{ . }}
    app.kubernetes.io/component: metrics
    app.kubernetes.io/part-of: slurmgate
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: {{ . }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "slurmgate.monitored" . }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/component: metrics, app.kubernetes.io/part-of: slurmgate}
  endpoints:
    - port: metrics
---
# The worker controllers are sidecars of the users' own Pods, which have no Service for them. Prometheus
# finds the ports of init containers, and so of native sidecars, when it discovers Pods.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "slurmgate.monitored" . }}
spec:
  {{- if .Values.namespaces }}
  namespaceSelector: {matchNames: {{ toJson .Values.namespaces }}}
  {{- else }}
  namespaceSelector: {any: true}
  {{- end }}
  selector:
    matchExpressions: [{key: slurmgate.io/role, operator: Exists}]
  podMetricsEndpoints:
    - port: slurm-workers
      relabelings:
        - {action: replace, targetLabel: job, replacement: slurmgate-workers}
{{- end }}
{{- if .Values.metrics.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "slurmgate.monitored" . }}
spec: {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.metrics.dashboard }}
---
# Grafana's sidecar loads the ConfigMaps that have this label.
apiVersion: v1
kind: ConfigMap
metadata:
  name: slurmgate-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/part-of: slurmgate, grafana_dashboard: "1"}
data: {{- (.Files.Glob "dashboard.json").AsConfig | nindent 2 }}
{{- end }}
