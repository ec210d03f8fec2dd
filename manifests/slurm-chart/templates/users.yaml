{{- define "slurm.sssdConf" -}}
[sssd]
services = nss, pam, ssh
domains = ldap

[domain/ldap]
{{- $own := dict "id_provider" "ldap" "ldap_uri" .uri "ldap_search_base" (required "ldap.uri needs ldap.base" .base) "fallback_homedir" "/home/%u" "default_shell" "/bin/bash" }}
{{- range $key, $value := mergeOverwrite $own .options }}
{{ $key }} = {{ kindIs "float64" $value | ternary (int64 $value) $value }}
{{- end }}
{{ end }}

{{/* Every Pod with a daemon or a user must know each user by the same id. */}}
{{- define "slurm.users" }}
{{- $ := .root }}
container:
  volumeMounts:
    - {name: users, mountPath: /var/lib/extrausers}
    {{- if $.Values.ldap.uri }}
    - {name: sssd-pipes, mountPath: /var/lib/sss/pipes}
    {{- end }}
{{- if $.Values.ldap.uri }}
# SSSD reads its configuration only as it starts.
annotations: {checksum/sssd: {{ include "slurm.sssdConf" $.Values.ldap | sha256sum | trunc 16 | quote }}}
{{- end }}
podSpec:
  volumes:
    - {name: users, configMap: {name: {{ $.Release.Name }}-users}}
  {{- if $.Values.ldap.uri }}
    - {name: sssd-pipes, emptyDir: {medium: Memory}}
    - {name: sssd-conf, configMap: {name: {{ $.Release.Name }}-sssd, defaultMode: 384}}
    {{- with $.Values.ldap.secret }}
    - {name: sssd-secret, secret: {secretName: {{ quote . }}, defaultMode: 384}}
    {{- end }}
  initContainers:
    - name: sssd
      image: {{ quote $.Values.image }}
      restartPolicy: Always
      # SSSD takes no link for a file, and every file of a ConfigMap or a Secret is one.
      command:
        - sh
        - -ec
        - |
          mkdir -p /etc/sssd/conf.d /var/lib/sss/pipes/private
          chmod 755 /var/lib/sss/pipes; chmod 700 /var/lib/sss/pipes/private
          install -m 600 /sssd/conf/sssd.conf /etc/sssd/
          if [ -d /sssd/secret ]; then install -m 600 /sssd/secret/* /etc/sssd/conf.d/; fi
          rm -f /run/sssd.pid /run/sssd/sssd.pid
          exec sssd --interactive --logger=stderr
      lifecycle:
        postStart:
          exec: {command: [timeout, "60", sh, -c, "until [ -S /var/lib/sss/pipes/nss ]; do sleep 0.1; done"]}
      resources:
        requests: {cpu: 50m, memory: 128Mi}
        limits: {cpu: 500m, memory: 256Mi}
      volumeMounts:
        - {name: sssd-pipes, mountPath: /var/lib/sss/pipes}
        - {name: sssd-conf, mountPath: /sssd/conf}
        {{- if $.Values.ldap.secret }}
        - {name: sssd-secret, mountPath: /sssd/secret}
        {{- end }}
  {{- end }}
{{- end }}

{{- $passwd := "" }}{{ $group := "" }}{{ $seen := dict }}
{{- range .Values.users }}
  {{- $uid := int64 .uid }}{{ $gid := int64 (.gid | default .uid) }}
  {{- range list .name (printf "the uid %d" $uid) }}
    {{- if hasKey $seen . }}{{ fail (printf "users has %s twice" .) }}{{ end }}{{ $_ := set $seen . true }}
  {{- end }}
  {{- /* With "x" in the second field, sshd looks for a line in /etc/shadow, and refuses the user. */}}
  {{- $passwd = printf "%s%s:*:%d:%d::/home/%s:%s\n" $passwd .name $uid $gid .name (.shell | default "/bin/bash") }}
  {{- if eq $uid $gid }}{{ $group = printf "%s%s:*:%d:\n" $group .name $gid }}{{ end }}
{{- end }}
# The Pods mount this also while it is empty, so that a new user restarts none.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "slurm.metadata" (list . (printf "%s-users" .Release.Name)) | nindent 2 }}
data: {{- dict "passwd" $passwd "group" $group | toYaml | nindent 2 }}
{{- if .Values.ldap.uri }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "slurm.metadata" (list . (printf "%s-sssd" .Release.Name)) | nindent 2 }}
data: {{- dict "sssd.conf" (include "slurm.sssdConf" .Values.ldap) | toYaml | nindent 2 }}
{{- end }}
