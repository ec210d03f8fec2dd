# Stops a job that uses more memory than it asked for. It polls: docs/production.md says what a strict limit needs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: ptrace.yaml
    target: {kind: StatefulSet, name: ".*worker.*|burst"}
configMapGenerator:
  - name: memory-lines
    files: [slurm.conf]
    options: {annotations: {config.kubernetes.io/local-config: "true"}}
# An index past the last line appends to slurm.conf.
replacements:
  - source: {name: memory-lines, fieldPath: "data.[slurm.conf]"}
    targets:
      - select: {kind: ConfigMap, name: slurm-conf}
        fieldPaths: ["data.[slurm.conf]"]
        options: {delimiter: "\n", index: 1000000}
