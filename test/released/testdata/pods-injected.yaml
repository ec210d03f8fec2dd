apiVersion: v1
kind: Pod
metadata:
  name: custom-template
  namespace: lab
  annotations: {slurm.role: worker, slurm.config: conf, slurm.template: custom, slurm.gpu: x900}
  labels:
    slurmgate.io/role: worker
spec: {containers: [{name: slurm, image: slurm, volumeMounts: [{name: slurmgate-config, readOnly: true, mountPath: /etc/slurm}]}], initContainers: [{name: init-slurm, image: 'registry.example.com/custom:2', command: [/slurmgate-gate], args: [wait, --role=worker, --config=/etc/slurm/slurm.conf, --mount=/etc/slurm, --timeout=17m0s], resources: {limits: {memory: 33Mi}, requests: {cpu: 11m}}, volumeMounts: [{name: slurmgate-config, readOnly: true, mountPath: /etc/slurm}], imagePullPolicy: Always, securityContext: {capabilities: {drop: [ALL]}, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, seccompProfile: {type: RuntimeDefault}}}, {name: variables, image: busybox, args: [role=worker, file=/etc/slurm/slurm.conf, dir=/etc/slurm, tries=7, master=master.example.com, wait, --role=worker, --config=/etc/slurm/slurm.conf, --mount=/etc/slurm, --timeout=17m0s], resources: {limits: {memory: 33Mi}, requests: {cpu: 11m}}, volumeMounts: [{name: slurmgate-config, readOnly: true, mountPath: /etc/slurm}], imagePullPolicy: Always, securityContext: {capabilities: {drop: [ALL]}, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, seccompProfile: {type: RuntimeDefault}}}], volumes: [{name: slurmgate-config, configMap: {name: conf, optional: true}}], imagePullSecrets: [{name: registry}], tolerations: [{key: nvidia.com/gpu, operator: Exists}], nodeSelector: {pool: compute, slurmgate.io/gpu.model: x900}}
---
apiVersion: v1
kind: Pod
metadata:
  name: no-tolerations
  namespace: other
  annotations: {slurm.role: worker, slurm.config: conf, slurm.munge-secret: munge}
  labels:
    slurmgate.io/role: worker
spec: {containers: [{name: slurm, image: slurm, volumeMounts: [{name: slurmgate-config, readOnly: true, mountPath: /etc/slurm}, {name: slurmgate-munge-socket, mountPath: /run/munge}]}], initContainers: [{name: init-slurm, image: 'registry.example.com/gate:1', command: [/slurmgate-gate], args: [wait, --role=worker, --config=/etc/slurm/slurm.conf, --mount=/etc/slurm, --timeout=17m0s, --munge-secret=/slurmgate/munge-secret, --stage-munge-key=/slurmgate/munge-key], resources: {limits: {memory: 33Mi}, requests: {cpu: 11m}}, volumeMounts: [{name: slurmgate-config, readOnly: true, mountPath: /etc/slurm}, {name: slurmgate-munge-secret, readOnly: true, mountPath: /slurmgate/munge-secret}, {name: slurmgate-munge-key, mountPath: /slurmgate/munge-key}], imagePullPolicy: Always, securityContext: {capabilities: {drop: [ALL]}, runAsUser: 65532, runAsNonRoot: true, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, seccompProfile: {type: RuntimeDefault}}}, {name: munged, image: slurm, command: [munged, --foreground, --key-file=/slurmgate/munge-key/munge.key, --seed-file=/slurmgate/munge-key/seed, --pid-file=/slurmgate/munge-key/pid], resources: {limits: {memory: 44Mi}, requests: {cpu: 22m}}, restartPolicy: Always, volumeMounts: [{name: slurmgate-munge-key, mountPath: /slurmgate/munge-key}, {name: slurmgate-munge-socket, mountPath: /run/munge}], startupProbe: {exec: {command: [munge, --no-input, --output=/dev/null]}, timeoutSeconds: 10, periodSeconds: 1, failureThreshold: 60}, terminationMessagePolicy: FallbackToLogsOnError, securityContext: {capabilities: {drop: [ALL]}, runAsUser: 65532, runAsNonRoot: true, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, seccompProfile: {type: RuntimeDefault}}}], volumes: [{name: slurmgate-config, configMap: {name: conf, optional: true}}, {name: slurmgate-munge-secret, secret: {secretName: munge, optional: true}}, {name: slurmgate-munge-key, emptyDir: {medium: Memory}}, {name: slurmgate-munge-socket, emptyDir: {medium: Memory}}], imagePullSecrets: [{name: registry}], nodeSelector: {pool: compute}}
---
apiVersion: v1
kind: Pod
metadata:
  name: not-injected
  namespace: elsewhere
  annotations: {slurm.role: worker, slurm.config: conf}
spec: {containers: [{name: slurm, image: slurm}]}
