# Workers that exist only while Slurm needs them. replicas is the most that can be awake.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: burst
spec:
  serviceName: worker
  replicas: 4
  # A sleeping Pod is never ready, so Kubernetes must not wait for one.
  podManagementPolicy: Parallel
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels:
      app: burst
  template:
    metadata:
      labels:
        app: burst
      annotations:
        slurm.role: worker
        slurm.config: slurm-conf
        slurm.auth-secret: slurm-auth
        slurm.elastic: "true"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: slurm
          image: localhost/slurm:trixie
          command: [/slurmgate/bin/run-slurmd]
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {cpu: 1, memory: 1Gi}
