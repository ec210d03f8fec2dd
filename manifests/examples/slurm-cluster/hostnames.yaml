# Lets every Pod find login Pods and workers by their bare names. Jobs need that to reach their other nodes,
# and the controller to call srun back: without it, jobs stall for ten seconds now and then.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: any
spec:
  template:
    spec:
      dnsConfig:
        searches:
          - login.slurm.svc.cluster.local
          - worker.slurm.svc.cluster.local
          - gpu-worker.slurm.svc.cluster.local
