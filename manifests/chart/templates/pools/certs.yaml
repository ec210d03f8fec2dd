{{- if .Values.pools.enabled }}
# A CA for the node pools alone: whoever holds a client certificate of it can order servers.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-pools-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: slurmgate-pools-ca
  secretName: slurmgate-pools-ca
  duration: 87600h # 10 years
  renewBefore: 26280h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: slurmgate-selfsigned}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-pools-ca") | nindent 2 }}
spec:
  ca: {secretName: slurmgate-pools-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-pools") | nindent 2 }}
spec:
  secretName: slurmgate-pools-tls
  dnsNames:
    - slurmgate-pools.{{ .Release.Namespace }}.svc
  duration: 2160h # 90 days
  renewBefore: 720h
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {name: slurmgate-pools-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "slurmgate.metadata" (list $ "slurmgate-pools-client") | nindent 2 }}
spec:
  secretName: slurmgate-pools-client-tls
  commonName: cluster-autoscaler
  # The autoscaler reads it only as it starts. Whenever that is, it has a year or more left.
  duration: 17520h
  renewBefore: 8760h
  usages: [digital signature, client auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {name: slurmgate-pools-ca}
{{- end }}
