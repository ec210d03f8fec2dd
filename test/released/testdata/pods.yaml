apiVersion: v1
kind: Pod
metadata:
  name: custom-template
  namespace: lab
  annotations: {slurm.role: worker, slurm.config: conf, slurm.template: custom, slurm.gpu: x900}
spec: {containers: [{name: slurm, image: slurm}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: no-tolerations
  namespace: other
  annotations: {slurm.role: worker, slurm.config: conf, slurm.munge-secret: munge}
spec: {containers: [{name: slurm, image: slurm}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: not-injected
  namespace: elsewhere
  annotations: {slurm.role: worker, slurm.config: conf}
spec: {containers: [{name: slurm, image: slurm}]}
