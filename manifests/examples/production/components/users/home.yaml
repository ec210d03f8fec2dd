# Set storageClassName to a class that has ReadWriteMany, such as NFS or CephFS.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: home
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 10Gi
