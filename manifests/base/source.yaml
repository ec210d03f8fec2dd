# Generated from manifests/chart/templates/source.yaml by make manifests.
# The source only writes a file. NFD turns it into labels.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: slurmgate-source
  labels:
    app.kubernetes.io/name: slurmgate-source
    app.kubernetes.io/part-of: slurmgate
  namespace: "slurmgate-system"
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: slurmgate-source
  labels:
    app.kubernetes.io/name: slurmgate-source
    app.kubernetes.io/part-of: slurmgate
  namespace: "slurmgate-system"
spec:
  # Labels outlast a restart, so many nodes can be without their source at once.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 50%}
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
      tolerations:
      - operator: Exists
      securityContext:
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # features.d belongs to root. This step, which sees nothing else of the
        # host, opens it to the source's group.
        - name: prepare
          image: "localhost/slurmgate-source:dev"
          resources:
            limits:
              memory: 64Mi
            requests:
              cpu: 5m
              memory: 16Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            runAsUser: 0
          args: [prepare]
          volumeMounts:
            - {name: features, mountPath: /etc/kubernetes/node-feature-discovery/features.d}
      containers:
        - name: source
          image: "localhost/slurmgate-source:dev"
          resources:
            limits:
              memory: 64Mi
            requests:
              cpu: 5m
              memory: 16Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            runAsNonRoot: true
          args:
            - watch
            - --root=/host
            - --gpu-table=/etc/slurmgate/gpus.txt
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            initialDelaySeconds: 30
          volumeMounts:
            - {name: features, mountPath: /etc/kubernetes/node-feature-discovery/features.d}
            - {name: config, mountPath: /etc/slurmgate, readOnly: true}
            - {name: sys, mountPath: /host/sys, readOnly: true}
            - {name: proc-driver, mountPath: /host/proc/driver, readOnly: true}
            - {name: proc-1-mountinfo, mountPath: /host/proc/1/mountinfo, readOnly: true}
            # The container sees nothing else of /etc. As a volume of its own, this
            # directory would keep the Pod from starting on Talos, which lacks it.
            - {name: alternatives-parent, subPath: alternatives, mountPath: /host/etc/alternatives, readOnly: true}
            - {name: usr, mountPath: /host/usr, readOnly: true}
            - {name: opt, mountPath: /host/opt, readOnly: true}
      volumes:
        - {name: features, hostPath: {path: /etc/kubernetes/node-feature-discovery/features.d, type: DirectoryOrCreate}}
        - {name: config, configMap: {name: slurmgate-config}}
        - {name: sys, hostPath: {path: "/sys"}}
        - {name: proc-driver, hostPath: {path: "/proc/driver"}}
        - {name: proc-1-mountinfo, hostPath: {path: "/proc/1/mountinfo"}}
        - {name: alternatives-parent, hostPath: {path: "/etc"}}
        - {name: usr, hostPath: {path: "/usr"}}
        - {name: opt, hostPath: {path: "/opt"}}
