# munged beside every Slurm container.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: every
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      initContainers:
        # munged refuses a key that is a link, as every file of a Secret is.
        - name: munge-key
          image: localhost/slurm:trixie
          command: [install, --mode=0600, /secret/munge.key, /etc/munge/munge.key]
          volumeMounts:
            - {name: munge-secret, mountPath: /secret}
            - {name: munge-key, mountPath: /etc/munge}
        - name: munged
          image: localhost/slurm:trixie
          restartPolicy: Always
          command: [munged, --foreground, --seed-file=/etc/munge/seed]
          # Slurm's daemons crash if they start first.
          startupProbe:
            exec:
              command: [munge, --no-input]
            periodSeconds: 1
            timeoutSeconds: 10
            failureThreshold: 60
          volumeMounts:
            - {name: munge-key, mountPath: /etc/munge}
            - {name: munge-socket, mountPath: /run/munge}
      containers:
        - name: slurm
          volumeMounts:
            - {name: munge-socket, mountPath: /run/munge}
      volumes:
        - {name: munge-secret, secret: {secretName: munge}}
        # Only a memory volume has the sticky bit that munged demands of these folders.
        - {name: munge-key, emptyDir: {medium: Memory}}
        - {name: munge-socket, emptyDir: {medium: Memory}}
