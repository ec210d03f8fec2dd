apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The serving certificate and the CA injection name this namespace too.
namespace: slurmgate-system
labels:
  - pairs:
      app.kubernetes.io/part-of: slurmgate
resources:
  - namespace.yaml
  - ../../certs
  - webhook.yaml
  - admission.yaml
  - source.yaml
configMapGenerator:
  - name: slurmgate-config
    files: [config.yaml, gpus.txt]
    options:
      # Both programs reload their files, so a change needs no rollout.
      disableNameSuffixHash: true
