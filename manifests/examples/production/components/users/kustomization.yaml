# Users with the same id in every Pod, and a /home that login Pods and workers share.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - home.yaml
patches:
  - path: mount-users.yaml
    target: {kind: StatefulSet}
  - path: mount-home.yaml
    target: {kind: StatefulSet, name: "login|.*worker.*|burst"}
images:
  - {name: localhost/slurm, newName: localhost/slurm-production}
configMapGenerator:
  # The second field is "*". With "x" sshd looks for a line in /etc/shadow, and refuses the user.
  - name: slurm-users
    files: [passwd, group]
    # The name stays, so that a new user restarts no Pod.
    options: {disableNameSuffixHash: true}
