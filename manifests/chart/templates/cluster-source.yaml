{{- $values := .Values.clusterSource -}}
# It is read at the start, so a change needs a rollout. Helm sees to that.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-clusters") | nindent 2 }}
data: {{- dict "clusters.yaml" (print (toYaml $values.clusters) "\n") | toYaml | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-cluster-source") | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  {{- $annotations := merge (dict "checksum/clusters" (toJson $values.clusters | adler32sum)) $values.podAnnotations }}
  {{- include "slurmgate.template" (list . "slurmgate-cluster-source" $annotations) | nindent 2 }}
    spec:
      {{- include "slurmgate.pod" (list . "slurmgate-cluster-source" $values) | nindent 6 }}
      {{- include "slurmgate.replicated" (list . "slurmgate-cluster-source") | nindent 6 }}
      containers:
        - name: cluster-source
          {{- include "slurmgate.container" (list . "slurmgate" $values) | nindent 10 }}
          args:
            - serve
            - cluster-source
            - --owner=slurmgate-cluster-source
            - --clusters=/etc/slurmgate/clusters/clusters.yaml
            - --update-interval={{ $values.updateInterval }}
            - {{ print "--node-config=" $values.nodeConfig | quote }}
            - {{ print "--prefix=" $values.prefix | quote }}
            {{- with $values.storageNamespaces }}
            - --storage-namespaces={{ join "," . }}
            - {{ print "--storage-selector=" $values.storageSelector | quote }}
            {{- end }}
            {{- if .Values.skippy }}
            - --skippy
            {{- end }}
          env:
            # Go then collects garbage before the container is killed.
            - {name: GOMEMLIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          startupProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          volumeMounts:
            - {name: clusters, mountPath: /etc/slurmgate/clusters, readOnly: true}
            - {name: slurmrestd, mountPath: /etc/slurmgate/slurmrestd, readOnly: true}
      volumes:
        - {name: clusters, configMap: {name: slurmgate-clusters}}
        # Tokens and CAs, if there are any.
        - {name: slurmrestd, secret: {secretName: {{ quote $values.slurmrestdSecret }}, optional: true}}
