# Open MPI, for srun --mpi=pmix.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: shared-memory.yaml
    target: {kind: StatefulSet, name: ".*worker.*|burst"}
images:
  - {name: localhost/slurm, newName: localhost/slurm-production}
