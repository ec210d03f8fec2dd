# Generated from manifests/chart/templates/certs/serving.yaml by make manifests.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: slurmgate-webhook
  labels:
    app.kubernetes.io/name: slurmgate-webhook
    app.kubernetes.io/part-of: slurmgate
  namespace: "slurmgate-system"
spec:
  secretName: slurmgate-webhook-tls
  dnsNames:
    - slurmgate-webhook.slurmgate-system.svc
  duration: 2160h # 90 days
  renewBefore: 720h
  usages: [digital signature, server auth]
  privateKey:
    algorithm: ECDSA
    size: 256
    rotationPolicy: Always
  issuerRef:
    name: slurmgate-ca
