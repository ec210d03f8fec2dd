# Generated from manifests/chart/templates/config.yaml by make manifests.
# The webhook and the node source reload these files, so a change needs no rollout.
apiVersion: v1
kind: ConfigMap
metadata:
  name: slurmgate-config
  labels:
    app.kubernetes.io/name: slurmgate-config
    app.kubernetes.io/part-of: slurmgate
  namespace: "slurmgate-system"
data:
  config.yaml: |
    image: localhost/slurmgate-gate:dev
    version: 1
  gpus.txt: |
    # model  memory-gb  family  compute  id...
