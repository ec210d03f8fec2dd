# A small Slurm cluster. It needs a Secret "slurm-auth" with a slurm.jwks, and a
# default StorageClass; docs/first-cluster.md has the commands.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: slurm
resources:
  - config.yaml
  - controller.yaml
  - workers.yaml
  - burst.yaml
  - login.yaml
  - partitions.yaml
  - worker-controller.yaml
