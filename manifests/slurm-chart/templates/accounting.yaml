{{- define "slurm.slurmdbdConf" -}}
{{- $database := .Values.accounting.database -}}
AuthType=auth/slurm
DbdHost=localhost
SlurmUser=root
StorageType=accounting_storage/mysql
{{- if $database.host }}
StorageHost={{ $database.host }}
StoragePort={{ $database.port | default 3306 | int }}
StorageUser={{ $database.user }}
StorageLoc={{ $database.name | default "slurm_acct_db" }}
{{- else }}
# MariaDB knows root by its Unix socket, so there is no password.
StorageHost=localhost
StorageUser=root
{{- end }}
{{- if .Values.rest.enabled }}
AuthAltTypes=auth/jwt
AuthAltParameters=jwt_key=/etc/slurm-jwt/jwt.key
{{- end }}
{{ include "slurm.text" .Values.accounting.conf }}
{{- end }}

{{- define "slurm.accountingPod" }}
{{- $ := .root }}
annotations:
  slurm.role: accounting
  slurm.auth-secret: {{ include "slurm.authSecret" $ | quote }}
  # slurmdbd reads its configuration only as it starts.
  checksum/slurmdbd: {{ include "slurm.slurmdbdConf" $ | sha256sum | trunc 16 | quote }}
container:
  # It has no liveness probe, which would kill it while it converts the database.
  command: [slurmdbd, -D]
  ports: [{name: slurmdbd, containerPort: 6819}]
  volumeMounts:
    - {name: slurmdbd-conf, mountPath: /etc/slurm}
    {{- if not .own.database.host }}
    - {name: socket, mountPath: /run/mysqld}
    {{- end }}
podSpec:
  terminationGracePeriodSeconds: 120
  {{- with .own.database.passwordSecret }}
  # slurmdbd takes the password only in its own file.
  initContainers:
    - name: add-password
      image: {{ quote $.Values.image }}
      command:
        - sh
        - -ec
        - |
          umask 077
          { cat /template/slurmdbd.conf; printf 'StoragePass=%s\n' "$(tr -d '\r\n' </password/password | sed 's/[\\#]/\\&/g; s/.*[[:space:]].*/"&"/')"; } >/etc/slurm/slurmdbd.conf
      volumeMounts:
        - {name: template, mountPath: /template}
        - {name: password, mountPath: /password}
        - {name: slurmdbd-conf, mountPath: /etc/slurm}
  volumes:
    - {name: template, configMap: {name: {{ $.Release.Name }}-slurmdbd}}
    - {name: password, secret: {secretName: {{ quote . }}, items: [{key: password, path: password, mode: 256}]}}
    - {name: slurmdbd-conf, emptyDir: {medium: Memory}}
  {{- else }}
  initContainers:
    # As a native sidecar, MariaDB is up before slurmdbd starts, and stops after it.
    - name: mariadb
      image: {{ quote $.Values.image }}
      restartPolicy: Always
      command:
        - sh
        - -ec
        - |
          cd /var/lib/mysql
          # A start that is cut short must not leave half a database.
          if [ ! -d data ]; then
            rm -rf new
            mariadb-install-db --datadir=$PWD/new --user=mysql --skip-test-db
            mv new data
          fi
          exec mariadbd
      startupProbe:
        exec: {command: [mariadb, --execute=CREATE DATABASE IF NOT EXISTS slurm_acct_db]}
        periodSeconds: 1
        timeoutSeconds: 5
        failureThreshold: 1800
      volumeMounts:
        - {name: database, mountPath: /var/lib/mysql}
        - {name: socket, mountPath: /run/mysqld}
        - {name: mariadb-conf, mountPath: /etc/mysql/conf.d}
  volumes:
    - {name: socket, emptyDir: {medium: Memory}}
    - {name: database, persistentVolumeClaim: {claimName: {{ .own.storage.existingClaim | default (printf "database-%s-0" .name) | quote }}}}
    - {name: mariadb-conf, configMap: {name: {{ $.Release.Name }}-slurmdbd, items: [{key: mariadb.cnf, path: mariadb.cnf}]}}
    # slurmdbd refuses a file that others may read.
    - {name: slurmdbd-conf, configMap: {name: {{ $.Release.Name }}-slurmdbd, items: [{key: slurmdbd.conf, path: slurmdbd.conf, mode: 384}]}}
  {{- end }}
{{- end }}

{{- if .Values.accounting.enabled }}
{{- $name := include "slurm.name" (list . "slurmdbd") }}
apiVersion: v1
kind: Service
metadata: {{- include "slurm.metadata" (list . $name) | nindent 2 }}
spec:
  selector: {app: {{ quote $name }}}
  ports: [{name: slurmdbd, port: 6819}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "slurm.metadata" (list . $name) | nindent 2 }}
spec: {{- include "slurm.statefulSet" (list $name 1) | nindent 2 }}
  template: {{- include "slurm.pod" (list . $name .Values.accounting "slurm.accountingPod" "slurm.jwtKey" "slurm.users") | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "slurm.metadata" (list . (printf "%s-slurmdbd" .Release.Name)) | nindent 2 }}
data: {{- dict "slurmdbd.conf" (include "slurm.slurmdbdConf" .) | toYaml | nindent 2 }}
{{- if not .Values.accounting.database.host }}
  mariadb.cnf: |
    [mariadbd]
    user = mysql
    datadir = /var/lib/mysql/data
    skip-networking
    # slurmdbd logs an error for a pool this small. A busy cluster needs several GiB, and so an outside database.
    innodb-buffer-pool-size = 256M
    innodb-lock-wait-timeout = 900
    # With this on, slurmdbd exits when two transactions write the same row.
    loose-innodb-snapshot-isolation = OFF
{{- include "slurm.claim" (list . (printf "database-%s-0" $name) .Values.accounting.storage "ReadWriteOnce") }}
{{- end }}
{{- end }}
