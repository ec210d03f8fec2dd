# A CA of our own. A self-signed serving certificate would be its own CA, and
# each renewal would reach the API server before it reaches the webhook's Pod.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: slurmgate-selfsigned
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: slurmgate-ca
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
  issuerRef:
    name: slurmgate-selfsigned
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: slurmgate-ca
spec:
  ca:
    secretName: slurmgate-ca
