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
    spec:
      containers:
        - name: slurm
          image: localhost/slurm:trixie
          command: [slurmd, -D, -Z]
---
# To use the GPUs, add a limit such as nvidia.com/gpu, a Gres= below and a gres.conf.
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
        slurm.gpu: h100
    spec:
      containers:
        - name: slurm
          image: localhost/slurm:trixie
          command: [slurmd, -D, -Z, --conf, Feature=h100]
