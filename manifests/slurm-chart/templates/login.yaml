{{- $name := include "slurm.name" (list . "login") }}

{{- define "slurm.loginPod" }}
{{- $ := .root }}
annotations: {slurm.role: login}
{{- if $.Values.ssh.enabled }}
container:
  command: [sh, -ec, "mkdir -p /run/sshd; exec /usr/sbin/sshd -D -e -f /etc/ssh/conf/sshd_config"]
  ports: [{name: ssh, containerPort: 22}]
  # containerd gives these by default, and CRI-O does not.
  securityContext: {capabilities: {add: [AUDIT_WRITE, SYS_CHROOT]}}
  volumeMounts:
    - {name: sshd, mountPath: /etc/ssh/conf}
    - {name: ssh-host-key, mountPath: /etc/ssh/host-key}
podSpec:
  volumes:
    - {name: sshd, configMap: {name: {{ $.Release.Name }}-sshd}}
    - {name: ssh-host-key, secret: {secretName: {{ include "slurm.sshHostSecret" $ | quote }}, defaultMode: 256}}
{{- else }}
container: {command: [sleep, infinity]}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "slurm.metadata" (list . $name) | nindent 2 }}
spec: {{- include "slurm.statefulSet" (list $name .Values.login.replicas) | nindent 2 }}
  template: {{- include "slurm.pod" (list . $name .Values.login "slurm.member" "slurm.loginPod" "slurm.sharedStorage" "slurm.users") | nindent 4 }}
{{- if .Values.ssh.enabled }}
---
apiVersion: v1
kind: Service
metadata: {{- include "slurm.metadata" (list . (include "slurm.name" (list . "ssh"))) | nindent 2 }}
  {{- with .Values.ssh.serviceAnnotations }}
  annotations:
    {{- range $key, $value := . }}
    {{ $key }}: {{ $value | toString | quote }}
    {{- end }}
  {{- end }}
spec:
  type: {{ .Values.ssh.serviceType }}
  # A user comes back to the Pod that has their tmux.
  sessionAffinity: ClientIP
  selector: {app: {{ quote $name }}}
  ports: [{name: ssh, port: 22}]
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "slurm.metadata" (list . (printf "%s-sshd" .Release.Name)) | nindent 2 }}
data:
  sshd_config: |
    HostKey /etc/ssh/host-key/key
    AuthenticationMethods publickey
    PermitRootLogin no
    UsePAM yes
    # Not AuthorizedKeysFile: sshd refuses the mode of a ConfigMap's directory. ~/.ssh/authorized_keys works too.
    AuthorizedKeysCommand /bin/sh /etc/ssh/conf/list-keys %u
    AuthorizedKeysCommandUser nobody
    Subsystem sftp internal-sftp
  list-keys: |
    cat "/etc/ssh/conf/keys-of-$1" 2>/dev/null{{ if .Values.ldap.uri }} || sss_ssh_authorizedkeys "$1"{{ end }}
    exit 0
  {{- range .Values.users }}
  keys-of-{{ .name }}: {{ include "slurm.text" (join "\n" .sshKeys) | toJson }}
  {{- end }}
{{- end }}
