apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The certificate, the CA injection, the relay's policy and the cluster source's role name this namespace too.
namespace: slurmgate-system
labels:
  - pairs:
      app.kubernetes.io/part-of: slurmgate
resources:
  - namespace.yaml
  - ../../certs
  - webhook.yaml
  - admission.yaml
  - relay.yaml
  - source.yaml
  - cluster-source.yaml
  - cluster-source-rbac.yaml
configMapGenerator:
  - name: slurmgate-config
    files: [config.yaml, gpus.txt]
    options:
      # Both programs reload their files, so a change needs no rollout.
      disableNameSuffixHash: true
  - name: slurmgate-clusters
    files: [clusters.yaml]
