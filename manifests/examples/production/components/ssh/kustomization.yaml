# SSH to the login Pod. It needs users, a Secret "ssh-host-key", and a ConfigMap "ssh-keys" with each user's public keys.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service.yaml
patches:
  - path: login.yaml
images:
  - {name: localhost/slurm, newName: localhost/slurm-production}
configMapGenerator:
  - name: sshd-conf
    files: [sshd_config]
