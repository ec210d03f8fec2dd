apiVersion: v1
kind: Service
metadata:
  name: slurmrestd
spec:
  selector:
    app: slurmrestd
  ports:
    - name: http
      port: 6820
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slurmrestd
spec:
  selector:
    matchLabels:
      app: slurmrestd
  template:
    metadata:
      labels:
        app: slurmrestd
      # It passes each caller's token on, so it has no key.
      annotations:
        slurm.role: rest
        slurm.config: slurm-conf
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # As process 1, slurmrestd 24.11 ignores SIGTERM.
      terminationGracePeriodSeconds: 5
      # slurmrestd refuses to run as root.
      securityContext: {runAsUser: 65534, runAsGroup: 65534}
      containers:
        - name: slurm
          image: localhost/slurm:trixie
          command: [slurmrestd, -a, rest_auth/jwt, -s, $(PLUGINS), "0.0.0.0:6820"]
          env:
            # By default it loads the slurmdbd plugin too, and on Slurm 24.11 exits if there is no accounting.
            - {name: PLUGINS, value: slurmctld}
            - {name: SLURM_JWT, value: daemon}
            # A container may not call unshare, and has its own namespaces already.
            - {name: SLURMRESTD_SECURITY, value: "disable_unshare_sysv,disable_unshare_files"}
          readinessProbe:
            tcpSocket: {port: 6820}
