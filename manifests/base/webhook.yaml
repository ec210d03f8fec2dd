# Generated from manifests/chart/templates/webhook.yaml by make manifests.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: slurmgate-webhook
  labels:
    app.kubernetes.io/name: slurmgate-webhook
    app.kubernetes.io/part-of: slurmgate
  namespace: "slurmgate-system"
spec:
  maxUnavailable: 1
  # Replicas without a certificate must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: slurmgate-webhook
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: slurmgate-webhook
  labels:
    app.kubernetes.io/name: slurmgate-webhook
    app.kubernetes.io/part-of: slurmgate
  namespace: "slurmgate-system"
---
apiVersion: v1
kind: Service
metadata:
  name: slurmgate-webhook
  labels:
    app.kubernetes.io/name: slurmgate-webhook
    app.kubernetes.io/part-of: slurmgate
  namespace: "slurmgate-system"
spec:
  selector:
    app.kubernetes.io/name: slurmgate-webhook
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slurmgate-webhook
  labels:
    app.kubernetes.io/name: slurmgate-webhook
    app.kubernetes.io/part-of: slurmgate
  namespace: "slurmgate-system"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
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
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: slurmgate-webhook
          matchLabelKeys: [pod-template-hash]
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: slurmgate-webhook
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: webhook
          image: "localhost/slurmgate:dev"
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          args:
            - serve
            - webhook
            - --config=/etc/slurmgate/config/config.yaml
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
