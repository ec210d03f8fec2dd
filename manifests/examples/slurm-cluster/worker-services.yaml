# This gives a name in DNS to the workers of every StatefulSet that has "serviceName: worker".
apiVersion: v1
kind: Service
metadata:
  name: worker
spec:
  clusterIP: None
  # A draining worker is not ready, and still has jobs.
  publishNotReadyAddresses: true
  selector:
    slurmgate.io/role: worker
---
# gpu-worker keeps a Service of its own, because a running StatefulSet's serviceName cannot be changed.
apiVersion: v1
kind: Service
metadata:
  name: gpu-worker
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app: gpu-worker
