apiVersion: v1
kind: Pod
metadata:
  name: worker
  namespace: slurm
  annotations: {slurm.role: worker, slurm.config: slurm-conf}
  labels:
    slurmgate.io/role: worker
spec:
  nodeName: h100
  containers:
    - name: slurm
      image: slurm
      command: [slurmd, -D, -Z, --conf, $(SLURMGATE_NODE_CONF)]
      resources:
        limits: {cpu: 2, memory: 1Gi, nvidia.com/gpu: 1}
      volumeMounts:
        - name: slurmgate-config
          readOnly: true
          mountPath: /etc/slurm
      env:
        - name: SLURMGATE_FEATURES
          valueFrom:
            fieldRef:
              fieldPath: metadata.annotations['slurmgate.io/features']
        - name: SLURMGATE_GRES
          valueFrom:
            fieldRef:
              fieldPath: metadata.annotations['slurmgate.io/gres']
        - name: SLURMGATE_NODE_CONF
          valueFrom:
            fieldRef:
              fieldPath: metadata.annotations['slurmgate.io/node-conf']
  initContainers:
    - name: init-slurm
      image: localhost/slurmgate-gate:dev
      command:
        - /slurmgate-gate
      args:
        - wait
        - --role=worker
        - --config=/etc/slurm/slurm.conf
        - --mount=/etc/slurm
        - --gpus
        - --node-facts=/slurmgate/facts
      resources:
        limits:
          cpu: "2"
          memory: 1Gi
        requests:
          cpu: "2"
          memory: 1Gi
      volumeMounts:
        - name: slurmgate-config
          readOnly: true
          mountPath: /etc/slurm
        - name: slurmgate-facts
          readOnly: true
          mountPath: /slurmgate/facts
      securityContext:
        capabilities:
          drop:
            - ALL
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        seccompProfile:
          type: RuntimeDefault
  volumes:
    - name: slurmgate-config
      configMap:
        name: slurm-conf
        optional: true
    - name: slurmgate-facts
      downwardAPI:
        items:
          - path: uid
            fieldRef:
              fieldPath: metadata.uid
          - path: facts-for
            fieldRef:
              fieldPath: metadata.annotations['slurmgate.io/facts-for']
