# Its roles are the relay's, in relay.yaml. Admission calls no API.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: slurmgate-webhook
---
apiVersion: v1
kind: Service
metadata:
  name: slurmgate-webhook
spec:
  selector:
    app.kubernetes.io/name: slurmgate-webhook
  ports:
    - name: https
      port: 443
      targetPort: https
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slurmgate-webhook
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: slurmgate-webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/name: slurmgate-webhook
    spec:
      serviceAccountName: slurmgate-webhook
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: webhook
          image: localhost/slurmgate:dev
          args: [serve, webhook, --config=/etc/slurmgate/config/config.yaml]
          ports:
            - name: https
              containerPort: 9443
            - name: health
              containerPort: 8081
          startupProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/slurmgate/config, readOnly: true}
            - {name: tls, mountPath: /etc/slurmgate/tls, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: slurmgate-config
        - name: tls
          secret:
            secretName: slurmgate-webhook-tls
