apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: worker
spec:
  serviceName: worker
  replicas: 1
  podManagementPolicy: Parallel
  # The worker controller replaces outdated Pods, idle ones first.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels:
      app: worker
  template:
    metadata:
      labels:
        app: worker
      annotations:
        slurm.role: worker
        slurm.config: slurm-conf
        slurm.auth-secret: slurm-auth
        slurm.max-unavailable: 25%
        slurm.gpu: "false"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: slurm
          image: localhost/slurm:trixie
          command: [/slurmgate/bin/run-slurmd]
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {cpu: 2, memory: 2Gi}
---
# No hardware is named here. The partition chooses the node, and slurmd is told what it found.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gpu-worker
spec:
  serviceName: gpu-worker
  replicas: 1
  podManagementPolicy: Parallel
  # The worker controller replaces outdated Pods, idle ones first.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels:
      app: gpu-worker
  template:
    metadata:
      labels:
        app: gpu-worker
      annotations:
        slurm.role: worker
        slurm.config: slurm-conf
        slurm.auth-secret: slurm-auth
        slurm.max-unavailable: 25%
        slurm.partition: gpu
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: slurm
          image: localhost/slurm:trixie
          command: [/slurmgate/bin/run-slurmd]
          resources:
            requests: {cpu: 100m}
            limits: {cpu: 1, memory: 1Gi, nvidia.com/gpu: 1}
