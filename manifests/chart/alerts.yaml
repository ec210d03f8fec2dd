# Prometheus reads this file as it is, too. Each alert says what to do.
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
  # Without node pools these have no series, and stay silent.
  - name: slurmgate-pools
    rules:
      - alert: SlurmgatePoolsDown
        # A Pod that is gone has no series, so the last hour says whether there should be one.
        expr: max(max_over_time(up{job="slurmgate-pools"}[1h])) unless max(up{job="slurmgate-pools"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The node pools' server does not report, so no pool grows or shrinks. Run slurmgate doctor.
      - alert: SlurmgatePoolsAPIFailing
        expr: time() - max(slurmgate_pools_last_list_timestamp_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Cherry Servers does not list the pools' servers, so every order fails. Run slurmgate doctor.
      - alert: SlurmgateAutoscalerSilent
        expr: time() - max(slurmgate_pools_last_call_timestamp_seconds) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Cluster Autoscaler does not call the node pools' server, so no pool grows or shrinks. Read its log.
      - alert: SlurmgatePoolOrdersFailing
        # The window is above the autoscaler's longest back-off, so the alert lasts from one try to the next.
        expr: sum by (pool, result) (increase(slurmgate_pools_orders_total{result=~"failed|out-of-stock"}[35m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "An order of the pool {{ $labels.pool }} gave no server ({{ $labels.result }}). Run slurmgate doctor."
      - alert: SlurmgatePoolDeletionsFailing
        expr: sum by (pool) (increase(slurmgate_pools_deletions_total{result="failed"}[15m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "The pool {{ $labels.pool }} keeps failing to delete a server, which still costs money. The log of slurmgate-pools says why."
      - alert: SlurmgatePoolServerNotJoining
        expr: max by (pool) (slurmgate_pools_waiting_seconds{step="join"}) > 600
        labels: {severity: warning}
        annotations:
          summary: "A server of the pool {{ $labels.pool }} has had no Node for 10 minutes. Check its cloud-init and the bootstrap token."
      - alert: SlurmgatePoolNodeNotStarting
        expr: max by (pool) (slurmgate_pools_waiting_seconds{step="labels"}) > 600
        labels: {severity: warning}
        annotations:
          summary: "A node of the pool {{ $labels.pool }} has kept its startup taint for 10 minutes. Run slurmgate doctor."
  # Only the worker controller that leads has workers in its metrics.
  - name: slurmgate-workers
    rules:
      - alert: SlurmgateWorkerControllerDown
        expr: max by (namespace) (up{job="slurmgate-workers"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No worker controller in {{ $labels.namespace }} reports, so cordons and rollouts may not be followed. Run slurmgate doctor."
      - alert: SlurmgateSlurmNotAnswering
        # It is zero until Slurm has first answered, as it is without the RoleBinding.
        expr: time() - max by (namespace) (slurmgate_workers_last_snapshot_timestamp_seconds) > 120
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The worker controller in {{ $labels.namespace }} gets no answer from slurmctld, or cannot start. Run slurmgate doctor."
      - alert: SlurmgateWorkersInvalid
        expr: sum by (namespace) (slurmgate_workers_pods{state="invalid"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Slurm calls {{ $value }} workers in {{ $labels.namespace }} invalid. Run slurmgate status, and slurmgate explain for one of them."
      - alert: SlurmgateWorkersDown
        expr: sum by (namespace) (slurmgate_workers_pods{state="down"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} workers in {{ $labels.namespace }} are down. Run slurmgate status, and slurmgate explain for one of them."
      - alert: SlurmgateWorkersHeld
        expr: max by (namespace, reason) (slurmgate_workers_held) > 0
        for: 24h
        labels: {severity: info}
        annotations:
          summary: "Workers in {{ $labels.namespace }} have taken no new jobs for a day ({{ $labels.reason }}). Run slurmgate status."
      - alert: SlurmgateTooManyUnhealthy
        expr: max by (namespace) (slurmgate_workers_unhealthy_over_cap) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} workers in {{ $labels.namespace }} have a fault and still take jobs, because slurm.max-unhealthy is reached. Check the monitor, and run slurmgate status."
      - alert: SlurmgateMachineUnhealthy
        expr: time() - min by (namespace, machine) (slurmgate_workers_unhealthy_since_timestamp_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: "The Node {{ $labels.machine }} has had a fault for 15 minutes. Run slurmgate status -n {{ $labels.namespace }}."
      - alert: SlurmgateQueueStuck
        expr: max by (namespace) (slurmgate_workers_jobs{state="pending"}) > 0 and max by (namespace) (slurmgate_workers_jobs{state="running"}) == 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Jobs wait in {{ $labels.namespace }}, and none has run for an hour. squeue shows each job's reason."
      - alert: SlurmgateRolloutHalted
        expr: max by (namespace, statefulset) (slurmgate_workers_rollout_halted) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A new worker fails, so a rollout is halted. Run slurmgate explain -n {{ $labels.namespace }} statefulset/{{ $labels.statefulset }}."
      - alert: SlurmgateConfigNotApplied
        expr: max by (namespace, state) (slurmgate_workers_config_state{state!="applied"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Slurm in {{ $labels.namespace }} does not run with the slurm.conf of its ConfigMap, which is {{ $labels.state }}. The log of the container slurm-workers says why."
      - alert: SlurmgateWakeupsFailing
        expr: sum by (namespace, statefulset) (increase(slurmgate_workers_wakeups_total{result="failure"}[30m])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "An elastic worker got no machine, or missed ResumeTimeout. Run slurmgate explain -n {{ $labels.namespace }} statefulset/{{ $labels.statefulset }}."
      - alert: SlurmgateWorkerActionsFailing
        # The window is shorter than the wait, so that one failure is no alert.
        expr: sum by (namespace, action) (rate(slurmgate_workers_actions_total{result="failure"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The worker controller in {{ $labels.namespace }} keeps failing to {{ $labels.action }}. The log of its container slurm-workers says why."
