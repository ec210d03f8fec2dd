apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: slurm
          volumeMounts:
            - {name: home, mountPath: /home}
      volumes:
        - name: home
          persistentVolumeClaim: {claimName: home}
