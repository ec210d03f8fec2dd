apiVersion: v1
kind: ServiceAccount
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-webhook") | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-webhook") | nindent 2 }}
spec:
  selector:
    app.kubernetes.io/name: slurmgate-webhook
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-webhook") | nindent 2 }}
spec:
  maxUnavailable: 1
  # Replicas without a certificate must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: slurmgate-webhook
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-webhook") | nindent 2 }}
spec:
  replicas: {{ .Values.webhook.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  {{- include "slurmgate.template" (list . "slurmgate-webhook" .Values.webhook.podAnnotations) | nindent 2 }}
    spec:
      {{- include "slurmgate.pod" (list . "slurmgate-webhook" .Values.webhook) | nindent 6 }}
      {{- include "slurmgate.replicated" (list . "slurmgate-webhook") | nindent 6 }}
      containers:
        - name: webhook
          {{- include "slurmgate.container" (list . "slurmgate" .Values.webhook) | nindent 10 }}
          args:
            - serve
            - webhook
            - --config=/etc/slurmgate/config/config.yaml
            {{- with .Values.namespaces }}
            - --relay-namespaces={{ join "," . }}
            {{- end }}
            {{- with .Values.topologyLabels }}
            - {{ printf "--topology-labels=%s" (join "," .) | quote }}
            {{- end }}
          ports:
            - {name: https, containerPort: 9443}
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          # This one is /healthz, so that a bad certificate makes a replica unready and does not restart it.
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/slurmgate/config, readOnly: true}
            - {name: tls, mountPath: /etc/slurmgate/tls, readOnly: true}
      volumes:
        - {name: config, configMap: {name: slurmgate-config}}
        - {name: tls, secret: {secretName: slurmgate-webhook-tls}}
