# Generated from manifests/chart/templates/cluster-source.yaml by make manifests.
# It is read at the start, so a change needs a rollout. Helm sees to that.
apiVersion: v1
kind: ConfigMap
metadata:
  name: slurmgate-clusters
  labels:
    app.kubernetes.io/name: slurmgate-clusters
    app.kubernetes.io/part-of: slurmgate
  namespace: "slurmgate-system"
data:
  clusters.yaml: |
    []
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slurmgate-cluster-source
  labels:
    app.kubernetes.io/name: slurmgate-cluster-source
    app.kubernetes.io/part-of: slurmgate
  namespace: "slurmgate-system"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: slurmgate-cluster-source
  template:
    metadata:
      labels:
        app.kubernetes.io/name: slurmgate-cluster-source
      annotations:
        checksum/clusters: "18153657"
    spec:
      serviceAccountName: slurmgate-cluster-source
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
              app.kubernetes.io/name: slurmgate-cluster-source
          matchLabelKeys: [pod-template-hash]
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: slurmgate-cluster-source
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: cluster-source
          image: "localhost/slurmgate:dev"
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          args:
            - serve
            - cluster-source
            - --owner=slurmgate-cluster-source
            - --clusters=/etc/slurmgate/clusters/clusters.yaml
            - --update-interval=30s
            - "--node-config=slurmgate-nodes"
            - "--prefix=slurmgate.io/"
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
        - {name: slurmrestd, secret: {secretName: "slurmgate-slurmrestd", optional: true}}
