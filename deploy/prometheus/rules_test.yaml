# promtool test rules rules_test.yaml. Where a test has two replicas or streams, the first is in
# trouble and the second must stay quiet.
rule_files: [rules.yaml]

tests:
  - name: a rule fires once for two replicas, outlasts a database outage, and resolves
    interval: 1m
    input_series:
      - series: drift_monitor_alerts{job="drift-monitor",instance="a",stream="s",rule="r",severity="warning",state="firing"}
        values: 0 1 1 stale _ _ 0
      - series: drift_monitor_alerts{job="drift-monitor",instance="b",stream="s",rule="r",severity="warning",state="firing"}
        values: 0 1 1 stale _ _ 0
      - series: drift_monitor_alerts{job="drift-monitor",instance="a",stream="s",rule="r",severity="warning",state="pending"}
        values: 1 0 0 stale _ _ 0
      - series: drift_monitor_database_up{job="drift-monitor",instance="a"}
        values: 1 1 1 0 0 0 1
    alert_rule_test:
      - {eval_time: 0m, alertname: DriftMonitorRuleFiring}
      - &firing
        eval_time: 2m
        alertname: DriftMonitorRuleFiring
        exp_alerts:
          - exp_labels: {job: drift-monitor, stream: s, rule: r, severity: warning}
            exp_annotations: {summary: r is firing on s}
      - {<<: *firing, eval_time: 5m}
      - {eval_time: 6m, alertname: DriftMonitorRuleFiring}

  - name: the service is down only when every replica is
    interval: 1m
    input_series:
      - {series: 'up{job="drift-monitor",instance="a"}', values: 0x20}
      - {series: 'up{job="drift-monitor",instance="b"}', values: 1x9 0x10}
      - {series: 'drift_monitor_database_up{instance="a"}', values: 0x20}
      - {series: 'drift_monitor_database_up{instance="b"}', values: 1x9 0x10}
      - {series: drift_monitor_controller_present, values: 1 0 1x7 0x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: DriftMonitorDown}
      - {eval_time: 9m, alertname: DriftMonitorDatabaseDown}
      - {eval_time: 9m, alertname: DriftMonitorNoController}
      - eval_time: 15m
        alertname: DriftMonitorDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No replica answers, so nothing watches for drift"}
      - eval_time: 15m
        alertname: DriftMonitorDatabaseDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No replica can read the database}
      - eval_time: 15m
        alertname: DriftMonitorNoController
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica holds the lease, so no alert fires and no model is swapped

  - name: one replica's trouble
    interval: 1m
    input_series:
      - {series: 'drift_monitor_ready{instance="a"}', values: 0x15}
      - {series: 'drift_monitor_ready{instance="b"}', values: 1x9 0x5}
      - {series: 'drift_monitor_last_reload_successful{instance="a"}', values: 1 0x14}
      - {series: 'drift_monitor_last_reload_successful{instance="b"}', values: 1 0 1x13}
    alert_rule_test:
      - eval_time: 15m
        alertname: DriftMonitorNotReady
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: a is not ready; its /readyz says why}
      - eval_time: 15m
        alertname: DriftMonitorReloadRefused
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: a refused its new config and may not survive a restart}

  - name: one stream's trouble
    interval: 1m
    input_series:
      - {series: 'drift_monitor_last_record_timestamp_seconds{stream="a"}', values: 0x70}
      - {series: 'drift_monitor_last_record_timestamp_seconds{stream="b"}', values: 0+60x70}
      - {series: 'drift_monitor_consumer_lag{stream="a"}', values: 0+100x70}
      - {series: 'drift_monitor_consumer_lag{stream="b"}', values: 90000-100x70}
      - {series: 'drift_monitor_rejected_records_total{stream="a",cause="empty"}', values: 0+1x70}
      - {series: 'drift_monitor_rejected_records_total{stream="b",cause="empty"}', values: 1x66 2x3}
      - {series: 'drift_monitor_swap_awaiting_approval{stream="a"}', values: 1x70}
      - {series: 'drift_monitor_swap_awaiting_approval{stream="b"}', values: 0x49 1x20}
    alert_rule_test:
      - eval_time: 70m
        alertname: DriftMonitorStreamSilent
        exp_alerts:
          - exp_labels: {stream: a, severity: warning}
            exp_annotations: {summary: a has had no record for an hour}
      - eval_time: 70m
        alertname: DriftMonitorFallingBehind
        exp_alerts:
          - exp_labels: {stream: a, severity: warning}
            exp_annotations: {summary: a arrives faster than it is scored}
      - eval_time: 70m
        alertname: DriftMonitorRejectingRecords
        exp_alerts:
          - exp_labels: {stream: a, cause: empty, severity: warning}
            exp_annotations: {summary: a keeps getting records that are empty}
      - eval_time: 70m
        alertname: DriftMonitorApprovalWaiting
        exp_alerts:
          - exp_labels: {stream: a, severity: info}
            exp_annotations: {summary: A swap on a has waited an hour for approval}

  - name: the first loss counts as well as a later one, and sampling is no loss
    interval: 1m
    input_series:
      - series: drift_monitor_unscored_records_total{stream="a",reason="retention"}
        values: _x10 50x49 80x10
      - series: drift_monitor_unscored_records_total{stream="b",reason="sampling"}
        values: 0+10x70
    alert_rule_test:
      - &lost
        eval_time: 12m
        alertname: DriftMonitorRecordsLost
        exp_alerts:
          - exp_labels: {stream: a, severity: warning}
            exp_annotations: {summary: Kafka deleted records of a before they were scored}
      - {eval_time: 50m, alertname: DriftMonitorRecordsLost}
      - {<<: *lost, eval_time: 65m}

  - name: a message that waits, unlike a queue that moves
    interval: 1m
    input_series:
      - {series: 'drift_monitor_outbox_oldest_timestamp_seconds{destination="a"}', values: 0x20}
      - {series: 'drift_monitor_outbox_oldest_timestamp_seconds{destination="b"}', values: 0+60x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: DriftMonitorDeliveryStuck
        exp_alerts:
          - exp_labels: {destination: a, severity: warning}
            exp_annotations: {summary: Messages for a have waited over 15 minutes}

  - name: a failing stream alerts once, with its cause, however many replicas say so
    interval: 1m
    input_series:
      - {series: 'drift_monitor_stream_problem{stream="a",cause="stalled",instance="x"}', values: 1x5}
      - {series: 'drift_monitor_stream_problem{stream="a",cause="stalled",instance="y"}', values: 1x5}
      - {series: 'drift_monitor_stream_problem{stream="b",cause="unread"}', values: _x4 1}
    alert_rule_test:
      - eval_time: 5m
        alertname: DriftMonitorStreamUnhealthy
        exp_alerts:
          - exp_labels: {stream: a, cause: stalled, severity: critical}
            exp_annotations: {summary: "a is failing (stalled); `status` says why"}
