# A CA of our own. A self-signed serving certificate would be its own CA, and
# each renewal would reach the API server before it reaches the webhook's Pod.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-selfsigned") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: slurmgate-ca
  secretName: slurmgate-ca
  duration: 87600h # 10 years
  # Renewing a CA does not renew what it signed, so this must be longer than
  # the serving certificate's duration.
  renewBefore: 8760h
  privateKey:
    algorithm: ECDSA
    size: 256
    # With one key, what the old CA signed passes under the new one and the other
    # way round, so it does not matter who hears of a renewal first.
    rotationPolicy: Never
  issuerRef:
    name: slurmgate-selfsigned
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-ca") | nindent 2 }}
spec:
  ca:
    secretName: slurmgate-ca
