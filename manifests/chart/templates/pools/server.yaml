{{- if .Values.pools.enabled }}
{{- $values := .Values.pools -}}
{{- $source := .Values.clusterSource -}}
apiVersion: v1
kind: Service
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-pools") | nindent 2 }}
spec:
  selector:
    app.kubernetes.io/name: slurmgate-pools
  ports:
    - {name: grpc, port: 8086, targetPort: grpc}
---
# The autoscaler's --cloud-config.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-pools-client") | nindent 2 }}
data:
  config.yaml: |
    address: slurmgate-pools.{{ .Release.Namespace }}.svc:8086
    cert: /etc/slurmgate/tls.crt
    key: /etc/slurmgate/tls.key
    cacert: /etc/slurmgate/ca.crt
---
# The server fills it in, for slurmgate explain and doctor.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-pools-status") | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-pools") | nindent 2 }}
spec:
  # One process places the orders. While there is none, the autoscaler does nothing.
  replicas: 1
  strategy: {type: Recreate}
  {{- $annotations := merge (dict "checksum/inputs" (toJson (list $source.clusters .Values.gpus) | adler32sum)) $values.podAnnotations }}
  {{- include "slurmgate.template" (list . "slurmgate-pools" $annotations) | nindent 2 }}
    spec:
      {{- include "slurmgate.pod" (list . "slurmgate-pools" $values) | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: pools
          {{- include "slurmgate.container" (list . "slurmgate" $values) | nindent 10 }}
          args:
            - serve
            - pools
            - --cloud-config=/etc/slurmgate/pools/cloud-config
            {{- range $values.nodes }}
            - {{ print "--nodes=" . | quote }}
            {{- end }}
            {{- with $values.clusterName }}
            - {{ print "--cluster-name=" . | quote }}
            {{- end }}
            {{- with $values.apiURL }}
            - {{ print "--api-url=" . | quote }}
            {{- end }}
            - --label-timeout={{ $values.labelTimeout }}
            - --bind-address=:8086
            - --cert-dir=/etc/slurmgate/tls
            - --gpu-table=/etc/slurmgate/config/gpus.txt
            - --clusters=/etc/slurmgate/clusters/clusters.yaml
            - --update-interval={{ $source.updateInterval }}
            - {{ print "--node-config=" $source.nodeConfig | quote }}
            - {{ print "--prefix=" $source.prefix | quote }}
          env:
            {{- range $name, $key := dict "CHERRY_AUTH_TOKEN" "authtoken" "BOOTSTRAP_TOKEN_ID" "token-id" "BOOTSTRAP_TOKEN_SECRET" "token-secret" }}
            - {name: {{ $name }}, valueFrom: {secretKeyRef: {name: {{ quote $values.secret }}, key: {{ $key }}, optional: true}}}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 8086}
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          startupProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 1
            failureThreshold: 600
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            {{- range list "pools" "tls" "config" "clusters" "slurmrestd" }}
            - {name: {{ . }}, mountPath: /etc/slurmgate/{{ . }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: pools, secret: {secretName: {{ quote $values.secret }}}}
        - {name: tls, secret: {secretName: slurmgate-pools-tls}}
        - {name: config, configMap: {name: slurmgate-config}}
        - {name: clusters, configMap: {name: slurmgate-clusters}}
        - {name: slurmrestd, secret: {secretName: {{ quote $source.slurmrestdSecret }}, optional: true}}
{{- end }}
