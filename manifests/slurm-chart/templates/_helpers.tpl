{{/* An object's name. Only a release that is not called "slurm" puts its name in front. */}}
{{- define "slurm.name" -}}
{{- $release := (first .).Release.Name -}}
{{- ternary (last .) (printf "%s-%s" $release (last .)) (eq $release "slurm") -}}
{{- end }}

{{- define "slurm.authSecret" }}{{ .Values.keys.auth | default (printf "%s-auth" .Release.Name) }}{{ end }}
{{- define "slurm.jwtSecret" }}{{ .Values.keys.jwt | default (printf "%s-jwt" .Release.Name) }}{{ end }}
{{- define "slurm.sshHostSecret" }}{{ .Values.keys.sshHost | default (include "slurm.name" (list . "ssh-host-key")) }}{{ end }}

{{/* The metadata of an object: the root, and its whole name. */}}
{{- define "slurm.metadata" -}}
name: {{ last . | quote }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {app.kubernetes.io/name: slurm, app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}}
{{- end }}

{{/* The pools, as YAML. */}}
{{- define "slurm.pools" }}{{ .Values.pools | default (dict "worker" dict) | toYaml }}{{ end }}

{{/* A user's text, as Linux wants it: without carriage returns, and with a last line break. */}}
{{- define "slurm.text" }}{{ . | replace "\r\n" "\n" | trimPrefix "\ufeff" | trimSuffix "\n" }}
{{ end }}

{{/* Adds the fields of the second map to the first. Lists are joined, and maps are merged. */}}
{{- define "slurm.add" }}
{{- $target := first . }}
{{- range $key, $value := last . | default dict }}
  {{- $present := get $target $key }}
  {{- if and (kindIs "slice" $value) (kindIs "slice" $present) (not (has $key (list "command" "args"))) }}
    {{- $_ := set $target $key (concat $present $value) }}
  {{- else if and (kindIs "map" $value) (kindIs "map" $present) }}
    {{- include "slurm.add" (list $present $value) }}
  {{- else }}
    {{- $_ := set $target $key (deepCopy $value) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Reads a named template that gives YAML, and adds that to a Pod: the Pod, the template's name, and its argument. */}}
{{- define "slurm.addPart" }}
{{- $part := include (index . 1) (last .) | fromYaml }}
{{- with $part.Error }}{{ fail . }}{{ end }}
{{- include "slurm.add" (list (first .) $part) }}
{{- end }}

{{/*
A Pod's metadata and spec. The arguments are the root, the workload's name, the user's values for it, and the names of its parts.
A part is a template that gives annotations, labels, podSpec and container, as the user's values do.
*/}}
{{- define "slurm.pod" -}}
{{- $ := first . }}{{ $name := index . 1 }}{{ $own := index . 2 }}
{{- $pod := dict "annotations" dict "labels" (dict "app" $name) "podSpec" (dict "automountServiceAccountToken" false "enableServiceLinks" false) }}
{{- $_ := set $pod "container" (dict "name" "slurm" "image" (required "image is required: an image with Slurm, such as the one from manifests/examples/slurm-cluster/Dockerfile" $.Values.image)) }}
{{- range slice . 3 }}{{ include "slurm.addPart" (list $pod . (dict "root" $ "name" $name "own" $own)) }}{{ end }}
{{- range list $.Values.common $own }}{{ include "slurm.add" (list $pod (pick . "annotations" "labels" "podSpec" "container")) }}{{ end }}
{{- with $own.resources }}{{ $_ := set $pod.container "resources" . }}{{ end }}
{{- $_ := set $pod.podSpec "containers" (prepend ($pod.podSpec.containers | default list) $pod.container) -}}
metadata:
  {{- range list "labels" "annotations" }}
  {{ . }}:
    {{- range $key, $value := get $pod . }}
    {{ $key }}: {{ $value | toString | quote }}
    {{- end }}
  {{- end }}
spec: {{- toYaml $pod.podSpec | nindent 2 }}
{{- end }}

{{/* The start of a StatefulSet's spec: its name, and its replicas. The relay gives its Pods their names in DNS. */}}
{{- define "slurm.statefulSet" -}}
replicas: {{ last . | int }}
# No Pod waits for another, so one that is held or asleep blocks neither its siblings nor going back to the old image.
podManagementPolicy: Parallel
selector:
  matchLabels: {app: {{ first . | quote }}}
{{- end }}

{{/* A claim: the root, its name, the user's values for it, and its default access mode. It outlives the release. */}}
{{- define "slurm.claim" }}
{{- $storage := index . 2 }}
{{- if not $storage.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "slurm.metadata" (slice . 0 2) | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: "Delete=false,Prune=false"}
spec:
  accessModes: [{{ $storage.accessMode | default (last .) }}]
  {{- with $storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ toJson $storage.size }}}
{{- end }}
{{- end }}

{{/* The parts that several Pods have. */}}

{{- define "slurm.member" }}
annotations:
  slurm.config: {{ .root.Release.Name }}-conf
  slurm.auth-secret: {{ include "slurm.authSecret" .root | quote }}
{{- end }}

{{/* Whoever has this key is root to Slurm. */}}
{{- define "slurm.jwtKey" }}
{{- if .root.Values.rest.enabled }}
container:
  volumeMounts: [{name: jwt, mountPath: /etc/slurm-jwt}]
podSpec:
  volumes: [{name: jwt, secret: {secretName: {{ include "slurm.jwtSecret" .root | quote }}, defaultMode: 256}}]
{{- end }}
{{- end }}

{{- define "slurm.sharedStorage" }}
{{- $ := .root }}
{{- with $.Values.storage }}
container:
  volumeMounts:
    {{- range $name, $storage := . }}
    - {name: shared-{{ $name }}, mountPath: {{ $storage.path | default (printf "/%s" $name) | quote }}}
    {{- end }}
podSpec:
  volumes:
    {{- range $name, $storage := . }}
    - {name: shared-{{ $name }}, persistentVolumeClaim: {claimName: {{ $storage.existingClaim | default (include "slurm.name" (list $ $name)) | quote }}}}
    {{- end }}
{{- end }}
{{- end }}
