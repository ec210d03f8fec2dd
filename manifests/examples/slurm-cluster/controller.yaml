# A ClusterIP resolves from the start. A headless name that was asked for too
# early can stay unknown in a DNS cache for half a minute.
apiVersion: v1
kind: Service
metadata:
  name: controller
spec:
  # The gates see for themselves whether slurmctld serves, and need not wait for the kubelet to say so.
  publishNotReadyAddresses: true
  selector:
    app: controller
  ports:
    - name: slurmctld
      port: 6817
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: controller
spec:
  serviceName: controller
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: controller
  template:
    metadata:
      labels:
        app: controller
      annotations:
        slurm.role: controller
        slurm.config: slurm-conf
        slurm.auth-secret: slurm-auth
        slurm.manage-workers: "true"
    spec:
      serviceAccountName: slurm-workers
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: slurm
          image: localhost/slurm:trixie
          command: [slurmctld, -D]
          volumeMounts:
            - name: state
              mountPath: /var/lib/slurm/slurmctld
  # A controller that loses its state forgets its jobs and its dynamic nodes.
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
