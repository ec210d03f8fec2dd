apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# All but the first are the chart with its default values. For another namespace, use the chart.
resources:
  - namespace.yaml
  - ../../certs
  - config.yaml
  - webhook.yaml
  - admission.yaml
  - relay.yaml
  - workers.yaml
  - source.yaml
  - cluster-source.yaml
  - cluster-source-rbac.yaml
