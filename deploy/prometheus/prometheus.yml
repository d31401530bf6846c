rule_files: [rules.yaml]

scrape_configs:
  # The rule DriftMonitorDown looks for this job's name.
  - job_name: drift-monitor
    scrape_interval: 15s
    authorization: {credentials_file: read-token}
    static_configs:
      - targets: ["127.0.0.1:8650"]  # each replica, not a load balancer

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]
