database: ${DATABASE_URL}
http:
  listen: "0.0.0.0:8650"
  tokens: {read: "${READ_TOKEN}", admin: "${ADMIN_TOKEN}"}
log: {format: json}
threads: 2
streams:
  cameras:
    source: {type: kafka, bootstrap_servers: ["kafka:19092"], topic: inference-inputs}
    zoo: /zoo/zoo.yaml
    model: day
    rules:
      - {name: high-drift, signal: drift, above: 0.05, for_windows: 3, select_model: true}
