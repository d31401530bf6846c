# Drift Monitor's settings. `drift-monitor check` validates them.
# Relative paths start at this file, and ${NAME} reads the environment.

database: sqlite:///monitor.db # for several replicas: postgresql://user:${PASSWORD}@host/name
http: {listen: "127.0.0.1:8650"} # the dashboard, the API and /metrics

streams:
  cameras:
    # Each file or message is a batch: .npy, .npz, safetensors, or a JPEG or PNG image.
    source: {type: directory, path: spool}
    # source: {type: kafka, bootstrap_servers: ["localhost:9092"], topic: inference-inputs}

    zoo: zoo/zoo.yaml
    model: day # active until the first swap; then the database decides

    window: {samples: 256, max_age: 5m}
    drift: {metric: wasserstein} # or cosine

    rules:
      # Clean data scores differently on each model: `drift-monitor score` shows yours.
      - {name: high-drift, signal: drift, above: 0.05, for_windows: 3, select_model: true}
      # After `drift-monitor calibrate`, a budget replaces the guess:
      # - {name: shift, false_alarms: 1/30d, select_model: true}
      # - {name: silent, signal: no_data, above: 15m}

    swap:
      mode: recommend # or auto, or off
      cooldown: 30m
      adapt: {output: adapted} # if no model fits, derive one, and write its checkpoint here
      per_segment: true # a camera may get its own model; Triton, KServe and MLflow need false
      # publish: {type: file, path: active-model.json}
      restore_target: true # if a `target` restarts on another model, give it the active one back

# notifiers:
#   on-call: {type: webhook, url: "${WEBHOOK_URL}"}
