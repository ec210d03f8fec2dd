apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-webhook") | nindent 2 }}
spec:
  secretName: slurmgate-webhook-tls
  dnsNames:
    - slurmgate-webhook.{{ .Release.Namespace }}.svc
  duration: 2160h # 90 days
  renewBefore: 720h
  usages: [digital signature, server auth]
  privateKey:
    algorithm: ECDSA
    size: 256
    rotationPolicy: Always
  issuerRef:
    name: slurmgate-ca
