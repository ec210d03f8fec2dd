apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: login
spec:
  serviceName: login
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: login
  template:
    metadata:
      labels:
        app: login
      annotations:
        slurm.role: login
        slurm.config: slurm-conf
        slurm.auth-secret: slurm-auth
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: slurm
          image: localhost/slurm:trixie
          command: [sleep, infinity]
