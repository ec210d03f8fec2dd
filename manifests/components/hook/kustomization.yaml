# For NFD up to 0.16: the DaemonSet installs the source as a hook, and NFD runs it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target:
      kind: DaemonSet
      name: slurmgate-source
    patch: |
      - {op: replace, path: /spec/template/spec/initContainers/0/name, value: install-hook}
      - {op: replace, path: /spec/template/spec/initContainers/0/args, value: [install-hook]}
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
