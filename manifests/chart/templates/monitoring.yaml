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
{{- end }}
{{- if .Values.metrics.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "slurmgate.monitored" . }}
spec: {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
