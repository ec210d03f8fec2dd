apiVersion: apps/v1
kind: Deployment
metadata:
  name: slurmgate-cluster-source
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: slurmgate-cluster-source
  template:
    metadata:
      labels:
        app.kubernetes.io/name: slurmgate-cluster-source
    spec:
      serviceAccountName: slurmgate-cluster-source
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: cluster-source
          image: localhost/slurmgate:dev
          args:
            - serve
            - cluster-source
            - --owner=slurmgate-cluster-source
            - --clusters=/etc/slurmgate/clusters/clusters.yaml
          ports:
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 8081
          startupProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: clusters, mountPath: /etc/slurmgate/clusters, readOnly: true}
            - {name: slurmrestd, mountPath: /etc/slurmgate/slurmrestd, readOnly: true}
      volumes:
        - name: clusters
          configMap:
            name: slurmgate-clusters
        # Tokens and CAs, if there are any.
        - name: slurmrestd
          secret:
            secretName: slurmgate-slurmrestd
            optional: true
