apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  # Webhooks run in the order of these names, which puts us after Istio and Linkerd.
  name: slurmgate
  annotations:
    # cert-manager fills in the CA. A placeholder here would show as drift in GitOps.
    cert-manager.io/inject-ca-from: slurmgate-system/slurmgate-webhook
webhooks:
  - name: pods.slurmgate.io
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    clientConfig:
      service:
        namespace: slurmgate-system
        name: slurmgate-webhook
        path: /mutate-pods
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
    # Only Slurm Pods reach the webhook, so only they wait while it is down. The
    # question marks matter: without them a Pod with no annotations is an
    # evaluation error, and is refused.
    failurePolicy: Fail
    matchConditions:
      - name: has-slurm-role
        expression: object.metadata.?annotations[?'slurm.role'].orValue('').trim() != ''
