# Slurm measures no process whose /proc/PID/io it cannot read, and for another user's that takes this capability.
# Without it, a job of root is stopped and a user's is not. Jobs of users do not get it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: slurm
          securityContext:
            capabilities: {add: [SYS_PTRACE]}
