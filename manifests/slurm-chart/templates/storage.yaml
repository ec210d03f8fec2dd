{{- range $name, $storage := .Values.storage }}
{{- include "slurm.claim" (list $ (include "slurm.name" (list $ $name)) $storage "ReadWriteMany") }}
{{- end }}
