{{- $pools := include "slurm.pools" . | fromYaml }}
{{- $workers := 0 }}{{ $confined := list }}{{ $guarded := list }}
{{- range $name, $pool := $pools }}
  {{- $workers = add $workers (dig "replicas" 1 $pool) }}
  {{- if eq (dig "isolation" "guard" $pool) "guard" }}{{ $guarded = append $guarded $name }}{{ else }}{{ $confined = append $confined $name }}{{ end }}
{{- end }}
{{- if and $confined $guarded }}
  {{- fail (printf "Slurm has one cgroup setting for all nodes, and the pool %s uses cgroups; set isolation to runtime or sys-admin in %s too" (first $confined) (join ", " $guarded)) }}
{{- end }}
{{- $facts := dict "root" . "pools" $pools "workers" $workers "confined" $confined }}

{{- define "slurm.ownLines" -}}
{{- $ := .root }}{{ $controller := include "slurm.name" (list $ "controller") -}}
ClusterName={{ $.Values.clusterName | default $.Release.Name | replace "." "-" | lower }}
SlurmctldHost={{ $controller }}-0({{ $controller }})
{{- if $.Values.controller.backup }}
SlurmctldHost={{ $controller }}-1({{ $controller }}-backup)
SlurmctldTimeout=15
{{- end }}
SlurmUser=root
AuthType=auth/slurm
CredType=cred/slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
MailProg=/bin/true
RebootProgram=/bin/true
MpiDefault=none
ProctrackType={{ ternary "proctrack/cgroup" "proctrack/linuxproc" (not (empty .confined)) }}
TaskPlugin={{ ternary "task/cgroup,task/affinity" "task/none" (not (empty .confined)) }}
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=512
MaxNodeCount={{ mul 1024 (add1 (div (mul 2 .workers) 1024)) }}
ReturnToService=2
GresTypes=gpu,shard
{{- if $.Values.accounting.enabled }}
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost={{ include "slurm.name" (list $ "slurmdbd") }}
AccountingStorageTRES=gres/gpu
{{- end }}
{{- if $.Values.rest.enabled }}
AuthAltTypes=auth/jwt
AuthAltParameters=jwt_key=/etc/slurm-jwt/jwt.key
{{- end }}
{{- if hasKey $.Values.files "job_submit.lua" }}
JobSubmitPlugins=lua
{{- end }}
{{- if hasKey $.Values.files "cli_filter.lua" }}
CliFilterPlugins=lua
{{- end }}
{{- if $.Values.prologs }}
Prolog=/etc/slurm-scripts/prolog-*
{{- end }}
{{- if $.Values.epilogs }}
Epilog=/etc/slurm-scripts/epilog-*
{{- end }}
PartitionName=all Nodes=ALL Default=YES
{{- range $name, $pool := .pools }}
NodeSet=pool-{{ $name }} Feature=pool-{{ $name }}
{{- $options := $pool.partition | default "" }}
PartitionName={{ $name }} Nodes=pool-{{ $name }}{{ if and $pool.elastic (not (regexMatch `(?i)\bSuspendTime=` $options)) }} SuspendTime=300{{ end }}{{ with $options }} {{ . }}{{ end }}
{{- end }}
{{- end }}

{{- $users := include "slurm.text" .Values.slurmConf }}
{{- $own := include "slurm.ownLines" $facts }}
{{- /* Slurm refuses both defaults for memory, and takes the last default partition with an error in its log. */}}
{{- if regexMatch `(?im)^\s*DefMemPerNode\s*=` $users }}{{ $own = replace "DefMemPerCPU=512\n" "" $own }}{{ end }}
{{- $partitions := "" }}{{ range $pools }}{{ $partitions = cat $partitions .partition }}{{ end }}
{{- if regexMatch `(?im)^[^#\n]*\bDefault\s*=\s*"?yes` (printf "%s\n%s" $users $partitions) }}{{ $own = replace "Nodes=ALL Default=YES" "Nodes=ALL" $own }}{{ end }}
{{- $lines := list }}
{{- range splitList "\n" $own }}
  {{- $key := regexFind `^\w+` . }}{{ $pattern := printf `(?im)^\s*%s\s*=` $key }}
  {{- if has $key (list "PartitionName" "NodeSet") }}{{ $pattern = printf `%s\s*%s(\s|$)` $pattern (regexFind `=\S+` . | trimPrefix "=") }}{{ end }}
  {{- if or (has $key (list "Prolog" "Epilog")) (not (regexMatch $pattern $users)) }}
    {{- $lines = append $lines . }}
  {{- end }}
{{- end }}
{{- $cgroupConf := ternary "ConstrainCores=yes\nConstrainRAMSpace=yes\nConstrainDevices=yes" "CgroupPlugin=disabled" (not (empty $confined)) }}
{{- $data := dict "slurm.conf" (printf "%s\n%s" (join "\n" $lines) $users) "cgroup.conf" $cgroupConf }}
{{- range $name, $text := mergeOverwrite $data .Values.files }}{{ $_ := set $data $name (include "slurm.text" (trimSuffix "\n\n" $text)) }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "slurm.metadata" (list . (printf "%s-conf" .Release.Name)) | nindent 2 }}
data: {{- toYaml $data | nindent 2 }}
---
# Every worker mounts this, so that a first script restarts no Pod. The two empty scripts keep slurmd from
# failing a job in the moment after the last script is removed, and before slurm.conf has followed.
{{- $scripts := dict "prolog-" "#!/bin/sh\n" "epilog-" "#!/bin/sh\n" }}
{{- range $kind := list "prolog" "epilog" }}
  {{- range $name, $text := get $.Values (printf "%ss" $kind) }}{{ $_ := set $scripts (printf "%s-%s" $kind $name) (include "slurm.text" $text) }}{{ $_ := unset $scripts (printf "%s-" $kind) }}{{ end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "slurm.metadata" (list . (printf "%s-scripts" .Release.Name)) | nindent 2 }}
data: {{- toYaml $scripts | nindent 2 }}
