# The source only writes a file. NFD turns it into labels.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: slurmgate-source
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: slurmgate-source
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: slurmgate-source
  template:
    metadata:
      labels:
        app.kubernetes.io/name: slurmgate-source
    spec:
      serviceAccountName: slurmgate-source
      nodeSelector:
        kubernetes.io/os: linux
      # GPU nodes are usually tainted.
      tolerations:
        - operator: Exists
      securityContext:
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # features.d belongs to root. This step, which sees nothing else of the
        # host, opens it to the source's group.
        - name: prepare
          image: localhost/slurmgate-source:dev
          args: [prepare]
          resources:
            requests: {cpu: 5m, memory: 16Mi}
            limits: {memory: 64Mi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: features, mountPath: /etc/kubernetes/node-feature-discovery/features.d}
      containers:
        - name: source
          image: localhost/slurmgate-source:dev
          args: [watch, --root=/host]
          resources:
            requests: {cpu: 5m, memory: 16Mi}
            limits: {memory: 64Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: features, mountPath: /etc/kubernetes/node-feature-discovery/features.d}
            - {name: sys, mountPath: /host/sys, readOnly: true}
            - {name: proc, mountPath: /host/proc, readOnly: true}
            - {name: etc, mountPath: /host/etc, readOnly: true}
            - {name: usr-local, mountPath: /host/usr/local, readOnly: true}
            - {name: opt, mountPath: /host/opt, readOnly: true}
      volumes:
        - name: features
          hostPath:
            path: /etc/kubernetes/node-feature-discovery/features.d
            type: DirectoryOrCreate
        - {name: sys, hostPath: {path: /sys}}
        - {name: proc, hostPath: {path: /proc}}
        - {name: etc, hostPath: {path: /etc}}
        - {name: usr-local, hostPath: {path: /usr/local}}
        - {name: opt, hostPath: {path: /opt}}
