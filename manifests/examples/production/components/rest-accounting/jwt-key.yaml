# slurmdbd checks tokens by itself.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: slurmdbd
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
