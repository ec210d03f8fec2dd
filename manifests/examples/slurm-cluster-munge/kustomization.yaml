# The small cluster with munge in place of auth/slurm, which Slurm before 23.11 lacks.
# It needs a Secret "munge" with a munge.key; docs/auth.md has the command.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../slurm-cluster
patches:
  - target: {kind: ConfigMap, name: slurm-conf}
    patch: |
      - {op: replace, path: /data/auth.conf, value: "AuthType=auth/munge\nCredType=cred/munge\n"}
  - target: {kind: StatefulSet}
    patch: |
      - {op: remove, path: /spec/template/metadata/annotations/slurm.auth-secret}
      - {op: add, path: /spec/template/metadata/annotations/slurm.munge-secret, value: munge}
