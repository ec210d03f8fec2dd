# The controller signs and checks tokens. Whoever has this key is root to Slurm.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: controller
spec:
  template:
    spec:
      containers:
        - name: slurm
          volumeMounts:
            - {name: jwt, mountPath: /etc/slurm-jwt}
      volumes:
        - name: jwt
          secret: {secretName: slurm-jwt, defaultMode: 0400}
