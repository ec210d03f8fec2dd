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
            - {name: users, mountPath: /var/lib/extrausers}
      volumes:
        - name: users
          configMap: {name: slurm-users}
