# This gives each login Pod the name that the controller looks it up by.
apiVersion: v1
kind: Service
metadata:
  name: login
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app: login
---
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
      # As process 1, sleep ignores SIGTERM.
      terminationGracePeriodSeconds: 1
      containers:
        - name: slurm
          image: localhost/slurm:trixie
          command: [sleep, infinity]
