{{- $image := .Values.image }}
{{- $config := dict "version" 1 "image" (include "slurmgate.image" (list . "slurmgate-gate")) }}
{{- $secrets := list }}
{{- range $image.pullSecrets }}{{ $secrets = append $secrets (dict "name" .) }}{{ end }}
{{- range $key, $value := dict "imagePullPolicy" $image.pullPolicy "imagePullSecrets" $secrets "namespaces" .Values.namespaces }}
{{- if $value }}{{ $_ := set $config $key $value }}{{ end }}
{{- end }}
{{- range $key, $value := .Values.config }}{{ $_ := set $config $key $value }}{{ end -}}
# The webhook and the node source reload these files, so a change needs no rollout.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-config") | nindent 2 }}
data: {{- dict "config.yaml" (print (toYaml $config) "\n") "gpus.txt" .Values.gpus | toYaml | nindent 2 }}
