# Prometheus reads this file as it is, too. docs/operations.md says what to do about each.
groups:
  - name: slurmgate
    rules:
      - alert: SlurmgateWebhookDown
        expr: absent(slurmgate_config_last_reload_successful)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of the webhook reports, so Slurm Pods may be refused. Run slurmgate doctor.
      - alert: SlurmgateCertificateExpiring
        # It is renewed with 30 days left.
        expr: slurmgate_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pod }} has no certificate, or one with under 14 days left. See to cert-manager."
      - alert: SlurmgateConfigBroken
        expr: slurmgate_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} runs on an old configuration, and could not start again. Its log says why."
      - alert: SlurmgateAdmissionSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(slurmgate_admission_duration_seconds_bucket[10m]))) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One admission in a hundred takes over 250 ms. The webhook may be short of CPU.
      - alert: SlurmgatePodsWaiting
        expr: max by (role) (slurmgate_pods_waiting) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Pods of the role {{ $labels.role }} have been at their gates for 30 minutes. Run slurmgate explain."
      - alert: SlurmgateClusterSourceStale
        expr: max by (source) (slurmgate_cluster_source_stale_seconds) > 600
        labels: {severity: warning}
        annotations:
          summary: "The labels from {{ $labels.source }} are over 10 minutes old. The leader's log says why."
      - alert: SlurmgateNodeSourceFailing
        expr: time() - slurmgate_source_last_success_timestamp_seconds > 900
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} cannot read some of its node's hardware, whose labels will expire. Its log says what."
