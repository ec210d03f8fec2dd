apiVersion: v1
kind: Namespace
metadata:
  name: slurmgate-system
  labels:
    # The node source mounts host folders, which no stricter level allows.
    pod-security.kubernetes.io/enforce: privileged
