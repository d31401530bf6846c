# The demo's settings. The daemon reads them as it would read yours.
database: sqlite:///monitor.db
http: {listen: "127.0.0.1:$port"}
threads: 1
retention: {windows: 1d}

streams:
  cameras:
    source: {type: directory, path: spool} # a subfolder per camera
    zoo: zoo/zoo.yaml
    model: day
    window: {samples: 128}
    uncertainty: {type: mc_dropout, passes: 5, share: 0.5}
    estimate: {every: 2s}
    rules:
      - {name: high-drift, signal: drift, above: 0.05, for_windows: 3, select_model: true}
    swap:
      mode: $mode
      per_segment: true
      cooldown: 5s
      quarantine: 30s
      max_per_day: 10000
      max_total_per_day: 10000
      adapt: {output: adapted, budget: 1m}
