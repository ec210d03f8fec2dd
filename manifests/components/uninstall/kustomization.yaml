# The DaemonSet removes its feature file and its hook from every node, and NFD then the labels.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target:
      kind: DaemonSet
      name: slurmgate-source
    patch: |
      - {op: replace, path: /spec/template/spec/initContainers/0/name, value: uninstall}
      - {op: replace, path: /spec/template/spec/initContainers/0/args, value: [uninstall]}
      - {op: replace, path: /spec/template/spec/containers/0/args, value: [idle]}
      - {op: remove, path: /spec/template/spec/containers/0/livenessProbe}
      - {op: remove, path: /spec/template/spec/containers/0/ports}
      - {op: remove, path: /spec/template/spec/containers/0/volumeMounts}
      - op: add
        path: /spec/template/spec/initContainers/0/volumeMounts/-
        value: {name: hooks, mountPath: /etc/kubernetes/node-feature-discovery/source.d}
      - op: add
        path: /spec/template/spec/volumes/-
        value:
          name: hooks
          hostPath: {path: /etc/kubernetes/node-feature-discovery/source.d, type: DirectoryOrCreate}
      - {op: add, path: /spec/updateStrategy, value: {rollingUpdate: {maxUnavailable: 100%}}}
