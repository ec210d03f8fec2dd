apiVersion: apps/v1
kind: Deployment
metadata:
  name: slurmrestd
spec:
  template:
    spec:
      containers:
        - name: slurm
          env:
            - {name: PLUGINS, value: "slurmctld,slurmdbd"}
