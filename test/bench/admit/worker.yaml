apiVersion: v1
kind: Pod
metadata:
  name: worker-17
  generateName: worker-
  namespace: slurm
  labels:
    app.kubernetes.io/name: worker
    app.kubernetes.io/part-of: slurm
    apps.kubernetes.io/pod-index: "17"
    controller-revision-hash: worker-6d9f7c5b84
    statefulset.kubernetes.io/pod-name: worker-17
  annotations:
    slurm.role: worker
    slurm.config: slurm-conf
    slurm.gpu: h100
    # The baselines do not add the agent.
    slurm.drain-timeout: "0"
    slurm.manage-node: "false"
    prometheus.io/scrape: "true"
  ownerReferences:
    - {apiVersion: apps/v1, kind: StatefulSet, name: worker, uid: 3b1f0c9e-52a4-4d67-8e15-a7c2d94f6b30, controller: true, blockOwnerDeletion: true}
  managedFields:
    - manager: kube-controller-manager
      operation: Update
      apiVersion: v1
      time: "2026-01-01T00:00:00Z"
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations: {.: {}, "f:prometheus.io/scrape": {}, "f:slurm.config": {}, "f:slurm.gpu": {}, "f:slurm.role": {}}
          f:generateName: {}
          f:labels:
            .: {}
            f:app.kubernetes.io/name: {}
            f:app.kubernetes.io/part-of: {}
            f:apps.kubernetes.io/pod-index: {}
            f:controller-revision-hash: {}
            f:statefulset.kubernetes.io/pod-name: {}
          f:ownerReferences: {.: {}, 'k:{"uid":"3b1f0c9e-52a4-4d67-8e15-a7c2d94f6b30"}': {}}
        f:spec:
          f:containers:
            k:{"name":"slurmd"}:
              .: {}
              f:command: {}
              f:env:
                .: {}
                k:{"name":"POD_NAME"}: {.: {}, "f:name": {}, "f:valueFrom": {.: {}, "f:fieldRef": {}}}
                k:{"name":"NCCL_DEBUG"}: &variable {.: {}, "f:name": {}, "f:value": {}}
                k:{"name":"NCCL_SOCKET_IFNAME"}: *variable
                k:{"name":"MODULEPATH"}: *variable
                k:{"name":"TZ"}: *variable
              f:image: {}
              f:imagePullPolicy: {}
              f:name: {}
              f:ports: {.: {}, 'k:{"containerPort":6818,"protocol":"TCP"}': {.: {}, "f:containerPort": {}, "f:name": {}, "f:protocol": {}}}
              f:readinessProbe:
                {.: {}, "f:failureThreshold": {}, "f:periodSeconds": {}, "f:successThreshold": {}, "f:tcpSocket": {.: {}, "f:port": {}}, "f:timeoutSeconds": {}}
              f:resources:
                .: {}
                f:limits: &amounts {.: {}, "f:cpu": {}, "f:memory": {}, "f:nvidia.com/gpu": {}}
                f:requests: *amounts
              f:terminationMessagePath: {}
              f:terminationMessagePolicy: {}
              f:volumeMounts:
                .: {}
                k:{"mountPath":"/home"}: &mount {.: {}, "f:mountPath": {}, "f:name": {}}
                k:{"mountPath":"/dev/shm"}: *mount
                k:{"mountPath":"/var/spool/slurmd"}: *mount
          f:dnsPolicy: {}
          f:enableServiceLinks: {}
          f:hostname: {}
          f:restartPolicy: {}
          f:schedulerName: {}
          f:securityContext: {}
          f:subdomain: {}
          f:terminationGracePeriodSeconds: {}
          f:volumes:
            .: {}
            k:{"name":"home"}: {.: {}, "f:name": {}, "f:persistentVolumeClaim": {.: {}, "f:claimName": {}}}
            k:{"name":"shm"}: {.: {}, "f:emptyDir": {.: {}, "f:medium": {}}, "f:name": {}}
            k:{"name":"spool"}: {.: {}, "f:emptyDir": {}, "f:name": {}}
spec:
  hostname: worker-17
  subdomain: worker
  restartPolicy: Always
  terminationGracePeriodSeconds: 30
  dnsPolicy: ClusterFirst
  serviceAccountName: default
  schedulerName: default-scheduler
  securityContext: {}
  enableServiceLinks: false
  priority: 0
  preemptionPolicy: PreemptLowerPriority
  tolerations:
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
    - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  containers:
    - name: slurmd
      image: localhost/slurm:trixie
      imagePullPolicy: IfNotPresent
      command: [slurmd, -D, -Z, -N, $(POD_NAME)]
      env:
        - {name: POD_NAME, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
        - {name: NCCL_DEBUG, value: WARN}
        - {name: NCCL_SOCKET_IFNAME, value: eth0}
        - {name: MODULEPATH, value: "/opt/site/modules:/usr/share/modulefiles"}
        - {name: TZ, value: UTC}
      ports:
        - {name: slurmd, containerPort: 6818, protocol: TCP}
      resources:
        limits: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "1"}
        requests: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "1"}
      readinessProbe:
        {tcpSocket: {port: slurmd}, timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3}
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      volumeMounts:
        - {name: home, mountPath: /home}
        - {name: shm, mountPath: /dev/shm}
        - {name: spool, mountPath: /var/spool/slurmd}
        - {name: kube-api-access-x7k2p, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
  volumes:
    - {name: home, persistentVolumeClaim: {claimName: home}}
    - {name: shm, emptyDir: {medium: Memory}}
    - {name: spool, emptyDir: {}}
    - name: kube-api-access-x7k2p
      projected:
        defaultMode: 420
        sources:
          - serviceAccountToken: {expirationSeconds: 3607, path: token}
          - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
          - downwardAPI: {items: [{path: namespace, fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}]}
