# Accounting: slurmdbd and MariaDB. It can be added to a running cluster.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - slurmdbd.yaml
patches:
  - path: controller.yaml
images:
  - {name: localhost/slurm, newName: localhost/slurm-production}
configMapGenerator:
  - name: slurmdbd-conf
    files: [slurmdbd.conf, mariadb.cnf, init.sql]
  - name: accounting-lines
    files: [slurm.conf]
    options: {annotations: {config.kubernetes.io/local-config: "true"}}
# An index past the last line appends to slurm.conf.
replacements:
  - source: {name: accounting-lines, fieldPath: "data.[slurm.conf]"}
    targets:
      - select: {kind: ConfigMap, name: slurm-conf}
        fieldPaths: ["data.[slurm.conf]"]
        options: {delimiter: "\n", index: 1000000}
