# Gauges read from the database are the same on every replica, so they are taken with max.
groups:
  # Drop this group if the daemon has an `alertmanager` notifier, or each alert arrives twice.
  - name: drift-monitor-rules
    rules:
      - alert: DriftMonitorRuleFiring
        # The second half holds an alert while no replica can say whether it still fires.
        expr: |
          max by (job, stream, rule, severity) (drift_monitor_alerts{state="firing"}) > 0
          or (
            max by (job, stream, rule, severity) (ALERTS{alertname="DriftMonitorRuleFiring"})
            unless on (job) drift_monitor_database_up == 1
          )
        annotations:
          summary: "{{ $labels.rule }} is firing on {{ $labels.stream }}"

  - name: drift-monitor-health
    rules:
      - alert: DriftMonitorDown
        expr: absent(up{job="drift-monitor"} == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica answers, so nothing watches for drift

      - alert: DriftMonitorDatabaseDown
        expr: max by (job) (drift_monitor_database_up) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica can read the database

      - alert: DriftMonitorNoController
        expr: max by (job) (drift_monitor_controller_present) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica holds the lease, so no alert fires and no model is swapped

      - alert: DriftMonitorStreamUnhealthy
        # The daemon's own alert on this may be what cannot be raised or delivered.
        expr: max by (job, stream, cause) (drift_monitor_stream_problem) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stream }} is failing ({{ $labels.cause }}); `status` says why"

      - alert: DriftMonitorNotReady
        expr: drift_monitor_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready; its /readyz says why"

      - alert: DriftMonitorReloadRefused
        expr: drift_monitor_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its new config and may not survive a restart"

      - alert: DriftMonitorStreamSilent
        expr: time() - max by (job, stream) (drift_monitor_last_record_timestamp_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} has had no record for an hour"

      - alert: DriftMonitorFallingBehind
        # A backlog that shrinks needs nobody.
        expr: |
          max by (job, stream) (drift_monitor_consumer_lag) > 1000
          and max by (job, stream) (deriv(drift_monitor_consumer_lag[10m])) >= 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} arrives faster than it is scored"

      - alert: DriftMonitorRejectingRecords
        expr: sum by (job, stream, cause) (rate(drift_monitor_rejected_records_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} keeps getting records that are {{ $labels.cause }}"

      - alert: DriftMonitorRecordsLost
        # The counter appears with the first loss, which increase() alone would miss.
        expr: |
          sum by (job, stream) (
            increase(drift_monitor_unscored_records_total{reason="retention"}[30m]) > 0
            or (
              drift_monitor_unscored_records_total{reason="retention"} > 0
              unless drift_monitor_unscored_records_total offset 30m
            )
          )
        labels: {severity: warning}
        annotations:
          summary: "Kafka deleted records of {{ $labels.stream }} before they were scored"

      - alert: DriftMonitorDeliveryStuck
        expr: time() - min by (job, destination) (drift_monitor_outbox_oldest_timestamp_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: "Messages for {{ $labels.destination }} have waited over 15 minutes"

      - alert: DriftMonitorApprovalWaiting
        expr: max by (job, stream) (drift_monitor_swap_awaiting_approval) == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "A swap on {{ $labels.stream }} has waited an hour for approval"
