apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: worker
spec:
  serviceName: worker
  replicas: 1
  podManagementPolicy: Parallel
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
        slurm.munge-secret: munge
        slurm.manage-node: "true"
        slurm.gpu: "false"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: slurm
          image: localhost/slurm:trixie
          command: [slurmd, -D, -Z, --conf, $(SLURMGATE_NODE_CONF)]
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
        slurm.munge-secret: munge
        slurm.manage-node: "true"
        slurm.partition: gpu
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: slurm
          image: localhost/slurm:trixie
          command: [slurmd, -D, -Z, --conf, $(SLURMGATE_NODE_CONF)]
          resources:
            requests: {cpu: 100m}
            limits: {cpu: 1, memory: 1Gi, nvidia.com/gpu: 1}
