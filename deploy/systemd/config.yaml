database: sqlite:////var/lib/drift-monitor/monitor.db
http: {listen: "127.0.0.1:8650"}
log: {format: json}
streams:
  cameras:
    source: {type: kafka, bootstrap_servers: ["localhost:9092"], topic: inference-inputs}
    zoo: zoo/zoo.yaml
    model: day
    rules:
      - {name: high-drift, signal: drift, above: 0.05, for_windows: 3, select_model: true}
