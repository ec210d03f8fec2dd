# slurmrestd's /slurmdb paths. It comes after the components accounting and rest.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: jwt-key.yaml
  - path: slurmrestd.yaml
configMapGenerator:
  - name: rest-accounting-lines
    files: [slurmdbd.conf]
    options: {annotations: {config.kubernetes.io/local-config: "true"}}
# An index past the last line appends to slurmdbd.conf.
replacements:
  - source: {name: rest-accounting-lines, fieldPath: "data.[slurmdbd.conf]"}
    targets:
      - select: {kind: ConfigMap, name: slurmdbd-conf}
        fieldPaths: ["data.[slurmdbd.conf]"]
        options: {delimiter: "\n", index: 1000000}
