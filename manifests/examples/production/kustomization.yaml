# The small example with all that a site adds. docs/production.md has the Secrets and volumes that it needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: slurm
resources:
  - ../slurm-cluster
# A component changes only what comes before it, so keep this order.
components:
  - components/accounting
  - components/rest
  - components/rest-accounting
  - components/users
  - components/ssh
  - components/mpi
