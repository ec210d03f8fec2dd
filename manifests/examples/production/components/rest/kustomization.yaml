# slurmrestd, with tokens from "scontrol token". It needs a Secret "slurm-jwt" with a jwt.key.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - slurmrestd.yaml
patches:
  - path: jwt-key.yaml
configMapGenerator:
  - name: rest-lines
    files: [slurm.conf]
    options: {annotations: {config.kubernetes.io/local-config: "true"}}
# An index past the last line appends to slurm.conf.
replacements:
  - source: {name: rest-lines, fieldPath: "data.[slurm.conf]"}
    targets:
      - select: {kind: ConfigMap, name: slurm-conf}
        fieldPaths: ["data.[slurm.conf]"]
        options: {delimiter: "\n", index: 1000000}
