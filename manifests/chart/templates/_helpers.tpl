{{/* Each of these takes a list that begins with the chart's root. */}}

{{/* The metadata of an object of a name, in the release's namespace. */}}
{{- define "slurmgate.metadata" -}}
{{ include "slurmgate.clusterMetadata" . }}
namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{- define "slurmgate.clusterMetadata" -}}
name: {{ last . }}
labels:
  app.kubernetes.io/name: {{ last . }}
  app.kubernetes.io/part-of: slurmgate
{{- end }}

{{/* The image of a name. */}}
{{- define "slurmgate.image" -}}
{{- $root := first . -}}
{{- /* A number in a values file is a float, which toJson prints without an exponent. */ -}}
{{- $tag := $root.Values.image.tag | default $root.Chart.AppVersion | toJson | trimAll "\"" -}}
{{ trimSuffix "/" $root.Values.image.registry }}/{{ last . }}:{{ $tag }}
{{- end }}

{{/* What every container has, for an image's name and a part's values. */}}
{{- define "slurmgate.container" -}}
{{- $root := first . -}}
image: {{ include "slurmgate.image" (list $root (index . 1)) | quote }}
{{- with $root.Values.image.pullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
resources: {{- toYaml (last .).resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* What every Pod's spec has, for its account and a part's values. */}}
{{- define "slurmgate.pod" -}}
serviceAccountName: {{ index . 1 }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick (last .) "nodeSelector" "tolerations" "priorityClassName" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* The selector and the Pods' metadata of a workload of a name, with annotations. */}}
{{- define "slurmgate.template" -}}
selector:
  matchLabels:
    app.kubernetes.io/name: {{ index . 1 }}
template:
  metadata:
    labels:
      app.kubernetes.io/name: {{ index . 1 }}
    {{- with last . }}
    annotations: {{- toYaml . | nindent 6 }}
    {{- end }}
{{- end }}

{{/* What keeps the replicas of a Deployment apart, and from being root. */}}
{{- define "slurmgate.replicated" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
topologySpreadConstraints:
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        app.kubernetes.io/name: {{ last $ }}
    matchLabelKeys: [pod-template-hash]
  {{- end }}
{{- end }}

{{/* A binding of a ClusterRole to an account: in a namespace, or everywhere if that is empty. */}}
{{- define "slurmgate.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if last . }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata: {{- include "slurmgate.clusterMetadata" (list (first .) (index . 1)) | nindent 2 }}
  {{- with last . }}
  namespace: {{ quote . }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ index . 1 }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ (first .).Release.Namespace | quote }}, name: {{ index . 2 }}}
{{- end }}
