# A controller without accounting makes up a cluster id. Slurm 24.11's slurmdbd makes up another, and the
# controller then exits with CLUSTER ID MISMATCH. So the controller forgets its id, once, and takes slurmdbd's.
# It keeps its jobs, and from then on the check guards against a wrong database.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: controller
spec:
  template:
    spec:
      initContainers:
        - name: forget-cluster-id
          image: localhost/slurm:trixie
          workingDir: /state
          command:
            - sh
            - -ec
            - |
              if [ -e clustername ] && [ ! -e has-accounting ]; then sed -i 's/|.*//' clustername; fi
              touch has-accounting
          volumeMounts:
            - {name: state, mountPath: /state}
